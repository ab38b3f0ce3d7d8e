"""Statements are traced by inlining calls, and turning branches and early exits into guards.

Both sides of a branch are traced, each under its own path condition. `return`, `break` and
`continue` save the current path and make the condition false. The saved paths are merged at the
point where they jump to.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from typing import TypeAlias

from undertow.kernels.compiler.frontend import lists
from undertow.kernels.compiler.frontend.builder import Builder
from undertow.kernels.compiler.frontend.library import elements, extend_list
from undertow.kernels.compiler.frontend.symbols import (
    ArrayRef,
    Choice,
    Helper,
    RuntimeRange,
    Scope,
    Symbol,
    TraceError,
    assigned_flag,
)
from undertow.kernels.compiler.ir.nodes import Loop
from undertow.kernels.compiler.ir.values import FALSE, INT_MAX, TRUE, Type, Value, as_value
from undertow.kernels.core.errors import Location

from .carries import Variables, add_carries, assigned_names, merge_variables, widen_entry
from .expressions import ExpressionVisitor
from .patterns import match_pattern

# Hidden variables: the return value, and whether a run-time loop was left by `return`.
_RESULT, _RETURNED = "%result", "%returned"
_MAX_CALL_DEPTH = 48
# Short constant loops are unrolled, so that their counters index tuples and give constant offsets.
_MAX_UNROLLED_LENGTH = 8
_MAX_UNROLLED_COPIES = 64  # of one line, by nested loops

#: One way of reaching a point in the code: its condition, and the variables on arrival.
Path: TypeAlias = tuple[Value, Variables]


@dataclass
class _LoopExits:
    """The paths that have left the body of a loop by `break` or `continue`."""

    is_unrolled: bool
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)


class StatementVisitor(ExpressionVisitor):
    """The visitor that traces the body of one call of one function."""

    unrolled_copies = 1  # how many times the enclosing unrolled loops repeat the current line

    def inline(self, helper: Helper, args: Sequence[Symbol], keywords: dict[str, Symbol]) -> Symbol:
        """Trace a call of a helper in place, and return its result."""
        caller = self.builder.location
        if len(caller.chain()) > _MAX_CALL_DEPTH:
            self.builder.location = caller.chain()[1]
            raise TraceError(f"`{helper.name}` recurses without a constant limit; use a loop")
        visitor = StatementVisitor(self.builder, self.environment, helper, Scope({}))
        visitor.unrolled_copies = self.unrolled_copies
        return visitor.run(args, keywords, caller)

    def run(
        self, args: Sequence[Symbol], keywords: dict[str, Symbol], caller: Location | None
    ) -> Symbol:
        """Trace this visitor's function on the given arguments, and return its result.

        `caller` is the line of the call, or None for the kernel itself.
        """
        builder, helper = self.builder, self.helper
        node = helper.definition()
        variables = _bind_arguments(helper, node.args, args, keywords)
        self.scope = Scope(variables, _local_names(node), helper.enclosing)
        self._returns: list[Path] = []
        self._loops: list[_LoopExits] = []
        entry, outer = builder.path_condition, builder.location
        builder.location = Location(helper.file, node.lineno, helper.name, caller)
        if isinstance(node, ast.Lambda):
            result = self.visit(node.body)
        else:
            self._trace_block(node.body)
            self._return(None)
            self._join(self._returns)
            result = self.scope.variables.get(_RESULT)
        builder.path_condition, builder.location = entry, outer
        return result

    def _trace_block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.builder.path_condition is FALSE:
                break
            self.visit(statement)

    def _current_path(self) -> Path:
        return self.builder.path_condition, dict(self.scope.variables)

    def _jump_to(self, destination: list[Path]) -> None:
        """Save the current path in `destination`, and mark what follows as unreachable."""
        destination.append(self._current_path())
        self.builder.path_condition = FALSE

    def _join(self, paths: list[Path]) -> None:
        """Merge these paths, which must be mutually exclusive, and continue from the result."""
        reached, variables = FALSE, self.scope.variables
        for condition, path_variables in reversed(paths):
            if condition is not FALSE:
                is_first = reached is FALSE
                variables = (
                    path_variables
                    if is_first
                    else merge_variables(condition, path_variables, variables)
                )
                reached = _union(condition, reached)
        self.builder.path_condition, self.scope.variables = reached, dict(variables)

    def assign(self, target: ast.expr, symbol: Symbol) -> None:
        """Assign a symbol to a name, to a tuple of targets or to a cell of an array."""
        match target:
            case ast.Name(id=name):
                self.scope.variables[name] = symbol
                self.scope.variables.pop(assigned_flag(name), None)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                for part, member in _unpack(self.builder, targets, elements(symbol)):
                    self.assign(part, member)
            case ast.Subscript(value=array, slice=index):
                self._store(self.container(array), self.visit(index), symbol)
            case _:
                raise TraceError("a kernel cannot set an attribute; write to an array instead")

    def _store(self, container: Symbol, index: Symbol, symbol: Symbol) -> None:
        if isinstance(container, list):
            lists.set_item(self.builder, container, index, symbol)
        elif isinstance(container, Choice) and any(True for _ in lists.lists_in(container)):
            self.builder.map_choices(container, lambda one: self._store(one, index, symbol))
        else:
            self.builder.write("store", container, index, symbol)

    def _visit_Assign(self, node: ast.Assign) -> None:
        symbol = self.visit(node.value)
        for target in node.targets:
            self.assign(target, symbol)

    def _visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.visit(node.value))

    def _visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):
            array, index = self.container(node.target.value), self.visit(node.target.slice)
            self._store(array, index, self._updated(self.subscript(array, index), node))
            return
        old = self.visit(node.target)
        if isinstance(old, ArrayRef) and not self._is_ever_read(node.target):
            raise TraceError(
                f"a 0-d array reads as a number, so this would not change `{old.name}`; to add to "
                f"it, use `atomic_add({old.name}, (), value)`"
            )
        self.assign(node.target, self._updated(old, node))

    def _updated(self, old: Symbol, node: ast.AugAssign) -> Symbol:
        """Return the result of an operator such as `+=`, which changes a list in place."""
        if not isinstance(old, list):
            return self.apply_operator(node.op, old, self.visit(node.value))
        if not isinstance(node.op, ast.Add):
            raise TraceError("a kernel cannot repeat a list in place; make a new list")
        extend_list(self.builder, old, self.visit(node.value))
        return old

    def _is_ever_read(self, target: ast.expr) -> bool:
        """Return whether the function reads this variable anywhere, other than to update it."""
        names = [node for node in ast.walk(self.helper.definition()) if isinstance(node, ast.Name)]
        return any(
            n.id == getattr(target, "id", None) and isinstance(n.ctx, ast.Load) for n in names
        )

    def _visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def _visit_Pass(self, node: ast.Pass) -> None:
        pass

    def _visit_Assert(self, node: ast.Assert) -> None:
        holds = self.builder.to_bool(self.visit(node.test))
        message = f"the assertion `{ast.unparse(node.test)}` failed"
        if isinstance(node.msg, ast.Constant):
            is_ours = self.builder.location.is_internal or self.helper.name == "<genexpr>"
            message = str(node.msg.value) if is_ours else f"{message}: {node.msg.value!s}"
        self.builder.check(~holds, message)

    def _visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        function: Symbol = self._visit_Lambda(node)
        for decorator in reversed(node.decorator_list):
            function = self.call(self.visit(decorator), [function], {}, ast.unparse(decorator))
        self.assign(ast.Name(node.name), function)

    def _visit_If(self, node: ast.If) -> None:
        test = self.builder.to_bool(self.visit(node.test))
        self._branch(
            test, lambda: self._trace_block(node.body), lambda: self._trace_block(node.orelse)
        )

    def _visit_Match(self, node: ast.Match) -> None:
        self._match_cases(self.visit(node.subject), node.cases)

    def _match_cases(self, subject: Symbol, cases: Sequence[ast.match_case]) -> None:
        if not cases:
            return
        case, builder = cases[0], self.builder
        matches, names = match_pattern(self, case.pattern, subject)

        def bind() -> None:
            for name, symbol in names.items():
                self.assign(ast.Name(name), symbol)

        def run_case() -> None:
            bind()
            self._trace_block(case.body)

        if guard := case.guard:
            self._branch(matches, bind, lambda: None)
            passes = builder.conditional(
                matches, lambda: builder.to_bool(self.visit(guard)), lambda: False
            )
            matches, names = builder.to_bool(passes), {}
        self._branch(matches, run_case, lambda: self._match_cases(subject, cases[1:]))

    def _branch(
        self, test: Value, if_true: Callable[[], None], if_false: Callable[[], None]
    ) -> None:
        """Trace both sides of a branch, and merge their variables."""
        entry, before = self._current_path()
        ends: list[Path] = []
        for condition, action in ((test, if_true), (~test, if_false)):
            self.builder.path_condition, self.scope.variables = entry & condition, dict(before)
            if self.builder.path_condition is not FALSE:
                action()
            ends.append(self._current_path())
        (reached_if, variables_if), (reached_else, variables_else) = ends
        if FALSE in (reached_if, reached_else):
            self._join(ends)
        else:
            self.builder.path_condition = _union(reached_if, reached_else)
            self.scope.variables = merge_variables(test, variables_if, variables_else)

    def _visit_Return(self, node: ast.Return) -> None:
        self._return(self.visit(node.value) if node.value else None)

    def _return(self, result: Symbol) -> None:
        self.assign(ast.Name(_RESULT), result)
        run_time_loops = [loop for loop in self._loops if not loop.is_unrolled]
        if run_time_loops:
            self.scope.variables[_RETURNED] = True
        self._jump_to(run_time_loops[-1].breaks if run_time_loops else self._returns)

    def _visit_Break(self, node: ast.Break) -> None:
        self._jump_to(self._loops[-1].breaks)

    def _visit_Continue(self, node: ast.Continue) -> None:
        self._jump_to(self._loops[-1].continues)

    def _visit_For(self, node: ast.For) -> None:
        iterable = self.visit(node.iter)
        if isinstance(iterable, range):
            if (
                len(iterable) <= _MAX_UNROLLED_LENGTH
                and len(iterable) * self.unrolled_copies <= _MAX_UNROLLED_COPIES
            ):
                iterable = tuple(iterable)
            else:
                iterable = RuntimeRange(
                    *map(as_value, (iterable.start, iterable.stop, iterable.step))
                )
        if isinstance(iterable, RuntimeRange):
            self._run_time_loop(node, iterable)
        else:
            self._unrolled_loop(node, iterable)

    def _visit_While(self, node: ast.While) -> None:
        self._run_time_loop(node, RuntimeRange(as_value(0), as_value(INT_MAX), as_value(1)))

    def _unrolled_loop(self, node: ast.For, iterable: Symbol) -> None:
        exits, outer_copies = _LoopExits(is_unrolled=True), self.unrolled_copies
        self._loops.append(exits)
        self.unrolled_copies *= len(elements(iterable))
        for item in self.members(iterable):
            self.assign(node.target, item)
            self._trace_block(node.body)
            self._join([*exits.continues, self._current_path()])
            exits.continues.clear()
        self._loops.pop()
        self.unrolled_copies = outer_copies
        self._trace_block(node.orelse)
        self._join([*exits.breaks, self._current_path()])

    def _run_time_loop(self, node: ast.For | ast.While, iterable: RuntimeRange) -> None:
        """Trace a loop that is not unrolled, and append it to the IR as a `Loop`."""
        if node.orelse:
            raise TraceError(
                "`else` on a run-time loop is not supported; set a flag before `break`"
            )
        builder = self.builder
        guard, entry = self._current_path()
        entry[_RETURNED] = False  # whatever an enclosing loop carries, this path has not returned
        names = assigned_names([node])
        if any(isinstance(child, ast.Return) for child in ast.walk(node)):
            names |= {_RESULT, _RETURNED}
        block = builder.block
        builder.depth += 1
        carried_lists: Variables = {}  # lists that the body changes, by a hidden variable's name
        changes = len(builder.changed_lists)
        # Trace the body again until the variables' types at its start can hold those at its end.
        while True:
            loop = Loop(
                iterable.start,
                iterable.stop,
                iterable.step,
                guard,
                Value("counter", Type.INT, depth=builder.depth),
            )
            self.scope.variables, finish = add_carries(loop, entry, names)
            builder.block, builder.path_condition = loop.body, TRUE
            for name, items in carried_lists.items():
                lists.replace_items(builder, items, self.scope.variables[name])
            can_end = self._trace_iteration(node, loop)
            builder.path_condition = TRUE
            for items, before in builder.changed_lists[changes:]:
                if (
                    items.depth < builder.depth
                    and (name := f"%list {builder.depth} {id(items)}") not in names
                ):
                    carried_lists[name], entry[name] = items, before
                    names.add(name)
            is_complete = all(name in self.scope.variables for name in carried_lists)
            self.scope.variables |= {name: tuple(items) for name, items in carried_lists.items()}
            wider = widen_entry(builder, entry, self.scope.variables, names, (block, guard))
            if wider is None and is_complete:
                break
            builder.undo_list_changes(changes)
            entry = wider or entry
        after = finish(builder, self.scope.variables)
        for name, items in carried_lists.items():
            lists.replace_items(builder, items, after.pop(name))
        builder.depth -= 1
        builder.block, builder.path_condition, self.scope.variables = block, guard, after
        block.append(loop)
        returned = builder.to_bool(after[_RETURNED]) if can_end else TRUE
        after[_RETURNED] = False
        self._branch(returned, lambda: self._return(after.get(_RESULT)), lambda: None)

    def _trace_iteration(self, node: ast.For | ast.While, loop: Loop) -> bool:
        """Trace a loop's body once, and return whether the loop can end without a `return`."""
        exits = _LoopExits(is_unrolled=False)
        self._loops.append(exits)
        if isinstance(node, ast.For):
            self.assign(node.target, loop.counter)
        else:
            test = self.builder.to_bool(self.visit(node.test))
            self._branch(test, lambda: None, lambda: self._jump_to(exits.breaks))
        self._trace_block(node.body)
        self._loops.pop()
        self._join([*exits.continues, self._current_path()])
        loop.proceed = self.builder.path_condition if exits.breaks else TRUE
        self._join([*exits.breaks, self._current_path()])
        return isinstance(node, ast.For) or any(v[_RETURNED] is not True for _, v in exits.breaks)


@functools.lru_cache(maxsize=1024)
def _local_names(node: ast.FunctionDef | ast.Lambda) -> frozenset[str]:
    return frozenset(assigned_names(node.body if isinstance(node.body, list) else [node.body]))


def _union(a: Value, b: Value) -> Value:
    """Return `a | b`, simplifying `(c & d) | (c & ~d)`, which follows every `if`, to `c`."""
    if a.op == b.op == "and" and a.args[0] is b.args[0] and a.args[1] is ~b.args[1]:
        return a.args[0]
    return a | b


def _unpack(
    builder: Builder, targets: list[ast.expr], items: tuple[Symbol, ...]
) -> list[tuple[ast.expr, Symbol]]:
    """Pair the targets of an unpacking assignment with their items, allowing for a `*rest`."""
    for n, target in enumerate(targets):
        if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
            stop = len(items) - (len(targets) - n - 1)
            targets = [*targets[:n], target.value, *targets[n + 1 :]]
            items = (*items[:n], lists.new_list(builder, items[n:stop]), *items[stop:])
    if len(items) != len(targets):
        raise TraceError(f"{len(items)} values cannot be unpacked into {len(targets)} names")
    return list(zip(targets, items, strict=True))


def _bind_arguments(
    helper: Helper, spec: ast.arguments, args: Sequence[Symbol], keywords: Variables
) -> Variables:
    """Match the arguments of a call to a helper's parameters, as Python does."""
    positional = [*spec.posonlyargs, *spec.args]
    defaults = dict(zip([a.arg for a in positional][::-1], helper.defaults[::-1], strict=False))
    defaults.update(helper.keyword_defaults)
    groups = {
        Parameter.POSITIONAL_ONLY: spec.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: spec.args,
        Parameter.VAR_POSITIONAL: [spec.vararg] if spec.vararg else [],
        Parameter.KEYWORD_ONLY: spec.kwonlyargs,
        Parameter.VAR_KEYWORD: [spec.kwarg] if spec.kwarg else [],
    }
    parameters = [
        Parameter(name.arg, kind, default=defaults.get(name.arg, Parameter.empty))
        for kind, names in groups.items()
        for name in names
    ]
    try:
        bound = Signature(parameters).bind(*args, **keywords)
    except TypeError as error:
        names = ", ".join(parameter.name for parameter in parameters)
        raise TraceError(f"in the call of `{helper.name}({names})`: {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)
