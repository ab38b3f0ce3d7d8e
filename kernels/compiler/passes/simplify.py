"""These passes remove redundant loads and dead code.

`Substitution` and `rewritten`, which replace values throughout the IR, serve other passes too.
"""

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

#: An array, and an index into it.
Cell: TypeAlias = tuple[ArrayVar, tuple[Value, ...]]
#: What each cell is known to hold, as pairs of a guard and the cell's value where that is true.
Contents: TypeAlias = dict[Cell, list[tuple[Value, Value]]]


class Substitution:
    """A mapping from old values to new ones, which extends to the expressions that use them.

    Set `substitute[old] = new`, and then `substitute(value)` rebuilds `value` with `new` in place
    of `old`. Results are cached, so set each replacement before rebuilding anything that uses it.
    """

    def __init__(self) -> None:
        self._new: dict[Value, Value] = {}
        self._seen: set[Value] = set()

    def __setitem__(self, old: Value, new: Value) -> None:
        self._new[old] = new
        self._seen.add(old)

    def __call__(self, root: Value) -> Value:
        """Return `root` with the replacements made."""
        for value in walk([root], self._seen):
            args = tuple(self._new.get(arg, arg) for arg in value.args)
            if args != value.args:
                self._new[value] = with_args(value, args)
        return self._new.get(root, root)


def rewritten(
    block: list[Statement],
    substitute: Substitution,
    replacements: Mapping[Access, Sequence[Access]],
) -> list[Statement]:
    """Return a copy of a block with `substitute` applied to all its operands.

    Each access in `replacements` is first replaced by the accesses that it maps to.
    """
    pushes: dict[Push, Push] = {}

    def rewrite(s: Statement) -> list[Statement]:
        match s:
            case Access():
                return [
                    replace(
                        a,
                        index=tuple(map(substitute, a.index)),
                        value=substitute(a.value),
                        guard=substitute(a.guard),
                    )
                    for a in replacements.get(s, [s])
                ]
            case Check():
                return [replace(s, failed=substitute(s.failed))]
            case Push():
                return [pushes.setdefault(s, Push(substitute(s.value)))]
            case Pop():
                return [Pop(s.value, pushes[s.push])]
        body = [part for inner in s.body for part in rewrite(inner)]
        carries = [
            replace(c, initial=substitute(c.initial), next=substitute(c.next)) for c in s.carries
        ]
        start, stop, step, guard = map(substitute, (s.start, s.stop, s.step, s.guard))
        return [Loop(start, stop, step, guard, s.counter, carries, body, substitute(s.proceed))]

    return [part for statement in block for part in rewrite(statement)]


def resolve_aliases(function: Function, aliases: Mapping[int, ArrayVar]) -> Function:
    """Replace each array by the variable for its slot in `aliases`, which says what it overlaps."""

    def resolve(s: Statement) -> Statement:
        if isinstance(s, Loop):
            return replace(s, body=[*map(resolve, s.body)])
        return replace(s, array=aliases[s.array.slot]) if isinstance(s, Access) else s

    return replace(function, body=[*map(resolve, function.body)])


def remove_redundant_loads(function: Function) -> Function:
    """Remove each load whose value is known from an earlier load or store of the same cell.

    Checks that turn out never to fail are removed too. Compilers call this redundant load
    elimination, with store-to-load forwarding.
    """
    substitute = Substitution()

    def rewrite(block: list[Statement], contents: Contents) -> list[Statement]:
        result: list[Statement] = []
        for statement in block:
            if isinstance(statement, Access):
                access = replace(
                    statement,
                    index=tuple(map(substitute, statement.index)),
                    value=substitute(statement.value),
                    guard=substitute(statement.guard),
                )
                if access.writes:
                    _record_write(contents, access)
                elif known := _known_value(contents, access):
                    substitute[statement.value] = known
                    continue
                else:
                    cell = access.array, access.index
                    contents[cell] = [*contents.get(cell, []), (access.guard, access.value)]
                result.append(access)
            elif isinstance(statement, Loop):
                result.append(rewrite_loop(statement, contents))
            elif isinstance(statement, Check) and substitute(statement.failed) is not FALSE:
                result.append(replace(statement, failed=substitute(statement.failed)))
        return result

    def rewrite_loop(loop: Loop, contents: Contents) -> Loop:
        inside = [s for s, _ in nested(loop.body) if isinstance(s, Access)]
        written = {access.array.memory for access in inside if access.writes}
        # An earlier iteration may have changed any memory that the loop writes.
        for cell in [cell for cell in contents if cell[0].memory in written]:
            del contents[cell]
        body = rewrite(loop.body, dict(contents))
        carries = [
            replace(c, initial=substitute(c.initial), next=substitute(c.next)) for c in loop.carries
        ]
        start, stop, step, guard = map(substitute, (loop.start, loop.stop, loop.step, loop.guard))
        return Loop(start, stop, step, guard, loop.counter, carries, body, substitute(loop.proceed))

    return replace(function, body=rewrite(function.body, {}))


def _known_value(contents: Contents, access: Access) -> Value | None:
    """Return the value that a load would read, or None if that is not known."""
    known = contents.get((access.array, access.index), [])
    return next((value for guard, value in known if implies(access.guard, guard)), None)


def _record_write(contents: Contents, access: Access) -> None:
    """Forget every cell that a write may change, and remember the value that a store leaves."""
    cell = access.array, access.index
    before = contents.get(cell, [])
    for other in [other for other in contents if may_be_same_cell(cell, other)]:
        del contents[other]
    # A store to a narrow integer array can wrap, so a load may not return the stored value.
    truncates = access.array.dtype.kind in "iu" and access.array.dtype.itemsize < 8
    if access.kind == "store" and not truncates:
        merged = [(guard, select(access.guard, access.value, old)) for guard, old in before]
        contents[cell] = [
            (access.guard, access.value),
            *(merged if access.guard is not TRUE else []),
        ]


def may_be_same_cell(a: Cell, b: Cell) -> bool:
    """Return whether two cells may be the same memory, within one work item."""
    if a[0] != b[0]:
        return a[0].memory == b[0].memory
    pairs = zip(map(split_offset, a[1]), map(split_offset, b[1]), strict=True)
    return not any(x[0] is y[0] and x[1] != y[1] for x, y in pairs)


def remove_dead_code(function: Function, *, keep_primal_writes: bool = True) -> Function:
    """Remove every statement and carry that contributes to no write and no check.

    If `keep_primal_writes` is false, only writes to shadows count as results. Any other write is
    then kept only if a load that is kept may read it back.
    """
    enclosing_loops = dict(nested(function.body))
    # A statement in a loop has the position of its outermost loop, because a load can see what a
    # later statement wrote in an earlier iteration.
    position = {s: n for n, top in enumerate(function.body) for s, _ in nested([top])}
    writes = [s for s in enclosing_loops if isinstance(s, Access) and s.writes]
    definitions: dict[Value, Statement | tuple[Loop, Carry]] = {}
    for statement in enclosing_loops:
        if isinstance(statement, Loop):
            for carry in statement.carries:
                definitions[carry.current] = definitions[carry.final] = statement, carry
        elif isinstance(statement, Pop) or (isinstance(statement, Access) and not statement.writes):
            definitions[statement.value] = statement

    live: set[Statement | Carry] = set()
    used: set[Value] = set()
    pending: list[Statement] = [s for s in enclosing_loops if isinstance(s, Check)]
    pending += [w for w in writes if keep_primal_writes or w.array.is_shadow]

    def mark_used(values: list[Value]) -> None:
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
        pending += enclosing_loops[statement]
        if isinstance(statement, Loop):
            loop = statement
            mark_used([loop.guard, loop.start, loop.stop, loop.step, loop.proceed])
        else:
            mark_used(statement.inputs())
        if isinstance(statement, Pop):
            pending.append(statement.push)
        elif isinstance(statement, Access) and not statement.writes:
            memory, last = statement.array.memory, position[statement]
            pending += [w for w in writes if w.array.memory == memory and position[w] <= last]

    def prune(block: list[Statement]) -> list[Statement]:
        return [
            replace(s, body=prune(s.body), carries=[c for c in s.carries if c in live])
            if isinstance(s, Loop)
            else s
            for s in block
            if s in live
        ]

    return replace(function, body=prune(function.body))
