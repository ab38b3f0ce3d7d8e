"""IR-to-IR passes: numbering loads, and removing dead code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from undertow.kernels.compiler.ir.nodes import (
    Access,
    ArrayVar,
    Carry,
    Check,
    Function,
    Loop,
    Pop,
    Push,
    Statement,
    nested,
)
from undertow.kernels.compiler.ir.values import (
    FALSE,
    TRUE,
    Value,
    implies,
    select,
    split_offset,
    walk,
    with_args,
)

Cell: TypeAlias = tuple[ArrayVar, tuple[Value, ...]]
# What each cell is known to hold, as (the guard under which that is known, the value).
Contents: TypeAlias = dict[Cell, list[tuple[Value, Value]]]


class Substitution:
    """Rebuilds expressions with some of their leaves replaced."""

    def __init__(self) -> None:
        self._new: dict[Value, Value] = {}
        self._seen: set[Value] = set()

    def __setitem__(self, old: Value, new: Value) -> None:
        self._new[old] = new
        self._seen.add(old)

    def __call__(self, root: Value) -> Value:
        for value in walk([root], self._seen):
            args = tuple(self._new.get(arg, arg) for arg in value.args)
            if args != value.args:
                self._new[value] = with_args(value, args)
        return self._new.get(root, root)


def rewritten(
    block: list[Statement], new: Substitution, replacements: Mapping[Access, Sequence[Access]]
) -> list[Statement]:
    """The statements with `new` values, after some accesses have been replaced by others."""
    pushes: dict[Push, Push] = {}

    def rewrite(s: Statement) -> list[Statement]:
        match s:
            case Access():
                return [
                    replace(
                        a, index=tuple(map(new, a.index)), value=new(a.value), guard=new(a.guard)
                    )
                    for a in replacements.get(s, [s])
                ]
            case Check():
                return [replace(s, failed=new(s.failed))]
            case Push():
                return [pushes.setdefault(s, Push(new(s.value)))]
            case Pop():
                return [Pop(s.value, pushes[s.push])]
        body = [part for inner in s.body for part in rewrite(inner)]
        carries = [replace(c, initial=new(c.initial), next=new(c.next)) for c in s.carries]
        start, stop, step, guard = map(new, (s.start, s.stop, s.step, s.guard))
        return [Loop(start, stop, step, guard, s.counter, carries, body, new(s.proceed))]

    return [part for statement in block for part in rewrite(statement)]


def number_loads(function: Function, aliases: Mapping[int, ArrayVar]) -> Function:
    """Load each cell once, and reuse stored values. `aliases` says what each slot really is."""
    new = Substitution()

    def rewrite(block: list[Statement], contents: Contents) -> list[Statement]:
        result: list[Statement] = []
        for statement in block:
            if isinstance(statement, Access):
                access = replace(
                    statement,
                    array=aliases[statement.array.slot],
                    index=tuple(map(new, statement.index)),
                    value=new(statement.value),
                    guard=new(statement.guard),
                )
                if access.writes:
                    _note_write(contents, access)
                elif known := _known_value(contents, access):
                    new[statement.value] = known
                    continue
                else:
                    cell = access.array, access.index
                    contents[cell] = [*contents.get(cell, []), (access.guard, access.value)]
                result.append(access)
            elif isinstance(statement, Loop):
                result.append(rewrite_loop(statement, contents))
            elif isinstance(statement, Check) and new(statement.failed) is not FALSE:
                result.append(replace(statement, failed=new(statement.failed)))
        return result

    def rewrite_loop(loop: Loop, contents: Contents) -> Loop:
        inside = [s for s, _ in nested(loop.body) if isinstance(s, Access)]
        written = {aliases[access.array.slot].memory for access in inside if access.writes}
        for cell in [cell for cell in contents if cell[0].memory in written]:
            del contents[cell]
        body = rewrite(loop.body, dict(contents))
        carries = [replace(c, initial=new(c.initial), next=new(c.next)) for c in loop.carries]
        start, stop, step, guard = map(new, (loop.start, loop.stop, loop.step, loop.guard))
        return Loop(start, stop, step, guard, loop.counter, carries, body, new(loop.proceed))

    return replace(function, body=rewrite(function.body, {}))


def _known_value(contents: Contents, access: Access) -> Value | None:
    known = contents.get((access.array, access.index), [])
    return next((value for guard, value in known if implies(access.guard, guard)), None)


def _note_write(contents: Contents, access: Access) -> None:
    cell = access.array, access.index
    before = contents.get(cell, [])
    for other in [other for other in contents if may_be_same_cell(cell, other)]:
        del contents[other]
    # A narrow integer array does not give back what was stored in it.
    truncates = access.array.dtype.kind in "iu" and access.array.dtype.itemsize < 8
    if access.kind == "store" and not truncates:
        merged = [(guard, select(access.guard, access.value, old)) for guard, old in before]
        contents[cell] = [
            (access.guard, access.value),
            *(merged if access.guard is not TRUE else []),
        ]


def may_be_same_cell(a: Cell, b: Cell) -> bool:
    if a[0] != b[0]:
        return a[0].memory == b[0].memory
    pairs = zip(map(split_offset, a[1]), map(split_offset, b[1]), strict=True)
    return not any(x[0] is y[0] and x[1] != y[1] for x, y in pairs)


def remove_dead_code(function: Function, *, keep_primal_writes: bool = True) -> Function:
    """Keep only what contributes to a write or a check.

    Without `keep_primal_writes`, only shadows count as results, and another write survives only
    if a surviving load may read it back.
    """
    statements = dict(nested(function.body))
    place = {s: n for n, top in enumerate(function.body) for s, _ in nested([top])}
    writes = [s for s in statements if isinstance(s, Access) and s.writes]
    definitions: dict[Value, Statement | tuple[Loop, Carry]] = {}
    for statement in statements:
        if isinstance(statement, Loop):
            for carry in statement.carries:
                definitions[carry.current] = definitions[carry.final] = statement, carry
        elif isinstance(statement, Pop) or (isinstance(statement, Access) and not statement.writes):
            definitions[statement.value] = statement

    live: set[Statement | Carry] = set()
    used: set[Value] = set()
    pending: list[Statement] = [s for s in statements if isinstance(s, Check)]
    pending += [w for w in writes if keep_primal_writes or w.array.is_shadow]

    def use(values: list[Value]) -> None:
        while values:
            reached, values = list(walk(values, used)), []
            for source in map(definitions.get, reached):
                if isinstance(source, tuple):
                    loop, carry = source
                    live.add(carry)
                    pending.append(loop)
                    values += [carry.initial, carry.next]
                elif source is not None:
                    pending.append(source)

    while pending:
        statement = pending.pop()
        if statement in live:
            continue
        live.add(statement)
        pending += statements[statement]
        if isinstance(statement, Loop):
            use(
                [
                    statement.guard,
                    statement.start,
                    statement.stop,
                    statement.step,
                    statement.proceed,
                ]
            )
        else:
            use(statement.inputs())
        if isinstance(statement, Pop):
            pending.append(statement.push)
        elif isinstance(statement, Access) and not statement.writes:
            memory, last = statement.array.memory, place[statement]
            pending += [w for w in writes if w.array.memory == memory and place[w] <= last]

    def prune(block: list[Statement]) -> list[Statement]:
        return [
            replace(s, body=prune(s.body), carries=[c for c in s.carries if c in live])
            if isinstance(s, Loop)
            else s
            for s in block
            if s in live
        ]

    return replace(function, body=prune(function.body))
