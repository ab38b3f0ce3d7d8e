"""Reading statements: helpers are inlined, and branches and early exits become guards."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from undertow.kernels.compiler.ir.nodes import Loop
from undertow.kernels.compiler.ir.values import FALSE, INT_MAX, TRUE, Type, Value, as_value
from undertow.kernels.core.errors import Location

from .carries import Variables, carried, merge, names_stored, widened
from .expressions import ExpressionReader
from .library import members
from .symbols import ArrayRef, Helper, Range, Refusal, Scope, assigned_flag

_RESULT, _RETURNED = "%result", "%returned"
_DEEPEST_CALL = 48
# Short constant loops are unrolled, so that their counters index tuples and give constant offsets.
_LONGEST_UNROLLED, _MOST_COPIES = 8, 64

Path: TypeAlias = tuple[Value, Variables]  # when control gets somewhere, and the variables then


@dataclass
class _LoopExits:
    is_unrolled: bool
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)


class FunctionReader(ExpressionReader):
    """Reads the body of one call."""

    copies = 1  # how many times the enclosing unrolled loops repeat the line being read

    def inline(self, helper: Helper, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        caller = self.builder.location
        if len(caller.chain()) > _DEEPEST_CALL:
            self.builder.location = caller.chain()[1]
            raise Refusal(f"`{helper.name}` recurses without a constant limit; use a loop")
        reader = FunctionReader(self.builder, self.outside, helper, Scope({}))
        reader.copies = self.copies
        return reader.run(args, keywords, caller)

    def run(self, args: Sequence[Any], keywords: dict[str, Any], caller: Location | None) -> Any:
        b, helper = self.builder, self.helper
        node = helper.definition()
        body = node.body if isinstance(node.body, list) else [node.body]
        variables = _bind(helper, node.args, args, keywords)
        self.scope = Scope(variables, frozenset(names_stored(body)), helper.enclosing)
        self._returns: list[Path] = []
        self._loops: list[_LoopExits] = []
        entry, outer = b.live, b.location
        b.location = Location(helper.file, node.lineno, helper.name, caller)
        if isinstance(node, ast.Lambda):
            result = self.read(node.body)
        else:
            self._block(node.body)
            self._return(None)
            self._join(self._returns)
            result = self.scope.variables.get(_RESULT)
        b.live, b.location = entry, outer
        return result

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.builder.live is FALSE:
                break
            self.read(statement)

    def _here(self) -> Path:
        return self.builder.live, dict(self.scope.variables)

    def _leave(self, destination: list[Path]) -> None:
        destination.append(self._here())
        self.builder.live = FALSE

    def _join(self, paths: list[Path]) -> None:
        """Go on from wherever one of these paths, which exclude each other, has come."""
        live, variables = FALSE, self.scope.variables
        for condition, its_variables in reversed(paths):
            if condition is not FALSE:
                is_first = live is FALSE
                variables = (
                    its_variables if is_first else merge(condition, its_variables, variables)
                )
                live = _either(condition, live)
        self.builder.live, self.scope.variables = live, dict(variables)

    def assign(self, target: ast.expr, symbol: Any) -> None:
        match target:
            case ast.Name(id=name):
                self.scope.variables[name] = symbol
                self.scope.variables.pop(assigned_flag(name), None)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                for part, member in _unpack(targets, members(symbol)):
                    self.assign(part, member)
            case ast.Subscript(value=array, slice=index):
                self.builder.write("store", self.read(array), self.read(index), symbol)
            case _:
                raise Refusal("a kernel cannot set an attribute; write to an array instead")

    def _read_Assign(self, node: ast.Assign) -> None:
        symbol = self.read(node.value)
        for target in node.targets:
            self.assign(target, symbol)

    def _read_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.read(node.value))

    def _read_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):
            array, index = self.read(node.target.value), self.read(node.target.slice)
            updated = self.operate(node.op, self.subscript(array, index), self.read(node.value))
            self.builder.write("store", array, index, updated)
            return
        old = self.read(node.target)
        if isinstance(old, list):
            raise Refusal("a kernel cannot change a list in place; build a new tuple")
        if isinstance(old, ArrayRef) and not self._is_read(node.target):
            raise Refusal(
                f"a 0-d array reads as a number, so this would not change `{old.name}`; to add to "
                f"it, use `atomic_add({old.name}, (), value)`"
            )
        self.assign(node.target, self.operate(node.op, old, self.read(node.value)))

    def _is_read(self, target: ast.expr) -> bool:
        names = [node for node in ast.walk(self.helper.definition()) if isinstance(node, ast.Name)]
        return any(
            n.id == getattr(target, "id", None) and isinstance(n.ctx, ast.Load) for n in names
        )

    def _read_Expr(self, node: ast.Expr) -> None:
        self.read(node.value)

    def _read_Pass(self, node: ast.Pass) -> None:
        pass

    def _read_Assert(self, node: ast.Assert) -> None:
        holds = self.builder.truth(self.read(node.test))
        self.builder.check(~holds, f"the assertion `{ast.unparse(node.test)}` failed")

    def _read_FunctionDef(self, node: ast.FunctionDef) -> None:
        function: Any = self._read_Lambda(node)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.read(decorator), [function], {}, ast.unparse(decorator))
        self.assign(ast.Name(node.name), function)

    def _read_If(self, node: ast.If) -> None:
        test = self.builder.truth(self.read(node.test))
        self._branch(test, lambda: self._block(node.body), lambda: self._block(node.orelse))

    def _branch(self, test: Value, if_true: Any, if_false: Any) -> None:
        entry, before = self._here()
        ends: list[Path] = []
        for condition, action in ((test, if_true), (~test, if_false)):
            self.builder.live, self.scope.variables = entry & condition, dict(before)
            if self.builder.live is not FALSE:
                action()
            ends.append(self._here())
        (live_if, variables_if), (live_else, variables_else) = ends
        if FALSE in (live_if, live_else):
            self._join(ends)
        else:
            self.builder.live = _either(live_if, live_else)
            self.scope.variables = merge(test, variables_if, variables_else)

    def _read_Return(self, node: ast.Return) -> None:
        self._return(self.read(node.value) if node.value else None)

    def _return(self, result: Any) -> None:
        self.assign(ast.Name(_RESULT), result)
        run_time_loops = [loop for loop in self._loops if not loop.is_unrolled]
        if run_time_loops:
            self.scope.variables[_RETURNED] = True
        self._leave(run_time_loops[-1].breaks if run_time_loops else self._returns)

    def _read_Break(self, node: ast.Break) -> None:
        self._leave(self._loops[-1].breaks)

    def _read_Continue(self, node: ast.Continue) -> None:
        self._leave(self._loops[-1].continues)

    def _read_For(self, node: ast.For) -> None:
        over = self.read(node.iter)
        if isinstance(over, range):
            if len(over) <= _LONGEST_UNROLLED and len(over) * self.copies <= _MOST_COPIES:
                over = tuple(over)
            else:
                over = Range(*map(as_value, (over.start, over.stop, over.step)))
        if isinstance(over, Range):
            self._run_time_loop(node, over)
        else:
            self._unrolled_loop(node, members(over))

    def _read_While(self, node: ast.While) -> None:
        self._run_time_loop(node, Range(as_value(0), as_value(INT_MAX), as_value(1)))

    def _unrolled_loop(self, node: ast.For, items: tuple[Any, ...]) -> None:
        exits, outer_copies = _LoopExits(is_unrolled=True), self.copies
        self._loops.append(exits)
        self.copies *= len(items)
        for item in items:
            self.assign(node.target, item)
            self._block(node.body)
            self._join([*exits.continues, self._here()])
            exits.continues.clear()
        self._loops.pop()
        self.copies = outer_copies
        self._block(node.orelse)
        self._join([*exits.breaks, self._here()])

    def _run_time_loop(self, node: ast.For | ast.While, over: Range) -> None:
        if node.orelse:
            raise Refusal("`else` on a run-time loop is not supported; set a flag before `break`")
        b = self.builder
        guard, entry = self._here()
        entry.setdefault(_RETURNED, False)
        names = names_stored([node])
        if any(isinstance(child, ast.Return) for child in ast.walk(node)):
            names |= {_RESULT, _RETURNED}
        block = b.block
        b.depth += 1
        # Read the body until each variable's type on entry can hold what an iteration leaves.
        while True:
            loop = Loop(
                over.start, over.stop, over.step, guard, Value("counter", Type.INT, depth=b.depth)
            )
            self.scope.variables, finish = carried(loop, entry, names)
            b.block, b.live = loop.body, TRUE
            can_end = self._iteration(node, loop)
            b.live = TRUE
            wider = widened(b, entry, self.scope.variables, names, (block, guard))
            if wider is None:
                break
            entry = wider
        after = finish(b, self.scope.variables)
        b.depth -= 1
        b.block, b.live, self.scope.variables = block, guard, after
        block.append(loop)
        returned = b.truth(after[_RETURNED]) if can_end else TRUE
        after[_RETURNED] = False
        self._branch(returned, lambda: self._return(after.get(_RESULT)), lambda: None)

    def _iteration(self, node: ast.For | ast.While, loop: Loop) -> bool:
        """Read one pass of the body. Says whether the loop can end other than by `return`."""
        exits = _LoopExits(is_unrolled=False)
        self._loops.append(exits)
        if isinstance(node, ast.For):
            self.assign(node.target, loop.counter)
        else:
            test = self.builder.truth(self.read(node.test))
            self._branch(test, lambda: None, lambda: self._leave(exits.breaks))
        self._block(node.body)
        self._loops.pop()
        self._join([*exits.continues, self._here()])
        loop.proceed = self.builder.live if exits.breaks else TRUE
        self._join([*exits.breaks, self._here()])
        return isinstance(node, ast.For) or any(v[_RETURNED] is not True for _, v in exits.breaks)


def _either(a: Value, b: Value) -> Value:
    """`a | b`, seeing that `(c & d) | (c & ~d)` is `c`, as it is after a plain `if`."""
    if a.op == b.op == "and" and a.args[0] is b.args[0] and a.args[1] is ~b.args[1]:
        return a.args[0]
    return a | b


def _unpack(targets: list[ast.expr], items: tuple[Any, ...]) -> list[tuple[ast.expr, Any]]:
    for n, target in enumerate(targets):
        if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
            stop = len(items) - (len(targets) - n - 1)
            targets = [*targets[:n], target.value, *targets[n + 1 :]]
            items = (*items[:n], list(items[n:stop]), *items[stop:])
    if len(items) != len(targets):
        raise Refusal(f"{len(items)} values cannot be unpacked into {len(targets)} names")
    return list(zip(targets, items, strict=True))


def _bind(
    helper: Helper, spec: ast.arguments, args: Sequence[Any], keywords: Variables
) -> Variables:
    P = inspect.Parameter
    positional = [*spec.posonlyargs, *spec.args]
    defaults = dict(zip([a.arg for a in positional][::-1], helper.defaults[::-1], strict=False))
    defaults.update(helper.keyword_defaults)
    groups = {
        P.POSITIONAL_ONLY: spec.posonlyargs,
        P.POSITIONAL_OR_KEYWORD: spec.args,
        P.VAR_POSITIONAL: [spec.vararg] if spec.vararg else [],
        P.KEYWORD_ONLY: spec.kwonlyargs,
        P.VAR_KEYWORD: [spec.kwarg] if spec.kwarg else [],
    }
    parameters = [
        P(name.arg, kind, default=defaults.get(name.arg, P.empty))
        for kind, names in groups.items()
        for name in names
    ]
    try:
        bound = inspect.Signature(parameters).bind(*args, **keywords)
    except TypeError as error:
        names = ", ".join(parameter.name for parameter in parameters)
        raise Refusal(f"in the call of `{helper.name}({names})`: {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)
