"""Expressions are traced by partial evaluation: constants are computed, and the rest becomes IR."""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from enum import Enum
from typing import Any

import numpy as np

from undertow.kernels.compiler.frontend import interpolation, lists
from undertow.kernels.compiler.frontend.builder import Builder
from undertow.kernels.compiler.frontend.captures import (
    MISSING,
    Environment,
    read_attribute,
    read_class_member,
)
from undertow.kernels.compiler.frontend.library import (
    NUMERIC,
    STRUCTURAL_RULES,
    call_numeric,
    elements,
    replace_fields,
)
from undertow.kernels.compiler.frontend.symbols import (
    ArrayRef,
    Choice,
    Helper,
    Partial,
    Poison,
    Record,
    RuntimeRange,
    Scope,
    Snapshot,
    Symbol,
    TraceError,
    assigned_flag,
    describe_symbol,
    is_number,
    select_symbol,
    unwrap_constant,
)
from undertow.kernels.compiler.ir.values import Type, Value
from undertow.kernels.core.errors import Location

from . import generators
from .equality import compare

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class ExpressionVisitor:
    """The visitor that evaluates the expressions in one call of one function to symbols.

    Like `ast.NodeVisitor`, it has a method for each class of syntax node, such as `_visit_BinOp`.
    Syntax with no such method is not part of the kernel language. The subclass `StatementVisitor`
    adds the statements.
    """

    def __init__(
        self, builder: Builder, environment: Environment, helper: Helper, scope: Scope
    ) -> None:
        self.builder = builder
        self.environment = environment
        self.helper = helper
        self.scope = scope

    def inline(self, helper: Helper, args: Sequence[Symbol], keywords: dict[str, Symbol]) -> Symbol:
        """Trace a call of a helper in place, and return its result. The subclass defines this."""
        raise NotImplementedError

    def assign(self, target: ast.expr, symbol: Symbol) -> None:
        """Assign a symbol to the target of an assignment. The subclass defines this."""
        raise NotImplementedError

    def visit(self, node: ast.expr | ast.stmt) -> Symbol:
        """Trace a syntax node, and return its symbol, or None for a statement."""
        outer = self.builder.location
        if node.lineno != outer.line:
            self.builder.location = Location(outer.file, node.lineno, outer.function, outer.caller)
        visitor = getattr(self, f"_visit_{type(node).__name__}", None)
        if visitor is None:
            text = ast.unparse(node).splitlines()[0]
            raise TraceError(f"`{text}` is not part of the kernel language; do this on the host")
        symbol = visitor(node)
        self.builder.location = outer
        return symbol

    def _visit_Constant(self, node: ast.Constant) -> Symbol:
        return node.value

    def _visit_Name(self, node: ast.Name) -> Symbol:
        name, scope = node.id, self.scope
        while name not in scope.local_names and name not in scope.variables and scope.parent:
            scope = scope.parent
        if name in scope.variables:
            assigned = self.builder.to_bool(scope.variables.get(assigned_flag(name), True))
            self.builder.check(~assigned, f"`{name}` is read before it is assigned")
            if self.builder.read_lists is not None:
                self.builder.read_lists += lists.lists_in(scope.variables[name])
            return scope.variables[name]
        if name in scope.local_names:
            raise TraceError(f"`{name}` is read before it is assigned")
        if (symbol := self.environment.global_variable(self.helper.namespace, name)) is MISSING:
            raise TraceError(f"the name `{name}` is not defined")
        return symbol

    def _visit_NamedExpr(self, node: ast.NamedExpr) -> Symbol:
        if self.scope.is_comprehension:
            raise TraceError("`:=` cannot be used inside a comprehension; use a `for` loop")
        symbol, old = self.visit(node.value), self.scope.variables.get(node.target.id, MISSING)
        # This may be an operand of `and`, `or` or `if ... else`, which does not always run.
        kept = symbol if old is MISSING else select_symbol(self.builder.path_condition, symbol, old)
        self.assign(node.target, kept)
        return symbol

    def _expand_starred(self, nodes: Sequence[ast.expr]) -> Iterator[Symbol]:
        """Yield the symbols of a list of arguments or elements, expanding each `*iterable`."""
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from elements(*self._expand_starred([node.value]))
            elif isinstance(node, ast.GeneratorExp):
                yield self._generator(node)
            else:
                yield self.visit(node)

    def _generator(self, node: ast.GeneratorExp) -> Symbol:
        """Evaluate a generator at once, and remember the lists on which its items depend."""
        builder, outer = self.builder, self.builder.read_lists
        read = builder.read_lists = []
        try:
            items = self._visit_ListComp(node)
        finally:
            builder.read_lists = None if outer is None else outer + read
        if not read:
            return items
        snapshot = Snapshot(items)
        snapshot.inputs = [(one, tuple(one)) for one in read]
        return snapshot

    def _visit_Tuple(self, node: ast.Tuple) -> Symbol:
        return tuple(self._expand_starred(node.elts))

    def _visit_List(self, node: ast.List) -> Symbol:
        return lists.new_list(self.builder, [*self._expand_starred(node.elts)])

    def _visit_Set(self, node: ast.Set) -> Symbol:
        items = list(self._expand_starred(node.elts))
        if not all(isinstance(item, int | float | str | None) for item in items):
            raise TraceError("a set in a kernel can hold only constants; use a tuple")
        return frozenset(items)

    def _visit_Slice(self, node: ast.Slice) -> Symbol:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def _visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Symbol:
        def generate(clauses: Sequence[ast.comprehension]) -> Iterator[Symbol]:
            if not clauses:
                yield self.visit(node.elt)
                return
            iterable = self.visit(clauses[0].iter)
            if isinstance(iterable, RuntimeRange):
                raise generators.NeedsLoop(
                    "a comprehension over a range that is known only at run time must go straight "
                    "into `sum`, `min`, `max`, `any`, `all` or `math.prod`; or use a `for` loop"
                )
            for member in self.members(iterable):
                self.assign(clauses[0].target, member)
                tests = [self.builder.to_bool(self.visit(test)) for test in clauses[0].ifs]
                if not all(test.is_constant for test in tests):
                    raise generators.NeedsLoop(
                        "a comprehension that filters at run time must go straight into `sum`, "
                        "`min`, `max`, `any`, `all` or `math.prod`; or use a `for` loop"
                    )
                if all(test.data for test in tests):
                    yield from generate(clauses[1:])

        outer, self.scope = self.scope, Scope({}, parent=self.scope, is_comprehension=True)
        generated = list(generate(node.generators))
        self.scope = outer
        return lists.new_list(self.builder, generated)

    def members(self, iterable: Symbol) -> Iterator[Symbol]:
        """Yield what a loop over a symbol of constant length sees, although it may change lists."""
        return lists.iterate(iterable if isinstance(iterable, tuple | list) else elements(iterable))

    def _visit_GeneratorExp(self, node: ast.GeneratorExp) -> Symbol:
        # Generators are evaluated eagerly, which matches Python only if they are consumed at once.
        raise TraceError("a generator must go straight into a call; to keep its values, use a list")

    def _visit_Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Helper:
        keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        return Helper(
            getattr(node, "name", "<lambda>"),
            self.helper.file,
            lambda: node,
            self.helper.namespace,
            self.scope,
            tuple(map(self.visit, node.args.defaults)),
            {name.arg: self.visit(default) for name, default in keywords if default},
        )

    def apply_operator(self, op: ast.AST, *operands: Symbol) -> Symbol:
        """Apply a unary or binary operator, using the first operand's overload if it has one."""
        if type(op) not in _OPERATORS:
            raise TraceError("the operator `@` is not part of the kernel language; use a loop")
        function = _OPERATORS[type(op)]
        first, method = operands[0], f"__{function.__name__.rstrip('_')}__"
        if isinstance(first, Record) or hasattr(first, "_fields"):
            cls = first.cls if isinstance(first, Record) else type(first)
            if isinstance(overload := self._class_member(first, cls, method), Partial):
                return self.call(overload, list(operands[1:]), {})
        if isinstance(op, ast.Add | ast.Mult) and (
            isinstance(first, tuple | list)
            or (isinstance(first, int) and isinstance(operands[-1], tuple | list))
        ):
            return self._as_local(_evaluate_in_python(function, *operands))
        return call_numeric(self.builder, function, *operands)

    def _visit_BinOp(self, node: ast.BinOp) -> Symbol:
        return self.apply_operator(node.op, self.visit(node.left), self.visit(node.right))

    def _visit_UnaryOp(self, node: ast.UnaryOp) -> Symbol:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Not):
            return unwrap_constant(~self.builder.to_bool(operand))
        return self.apply_operator(node.op, operand)

    def _visit_IfExp(self, node: ast.IfExp) -> Symbol:
        test = self.builder.to_bool(self.visit(node.test))
        return self.builder.conditional(
            test, lambda: self.visit(node.body), lambda: self.visit(node.orelse)
        )

    def _visit_BoolOp(self, node: ast.BoolOp) -> Symbol:
        def from_operand(n: int) -> Symbol:
            symbol = self.visit(node.values[n])
            if n + 1 == len(node.values):
                return symbol
            truth, is_and = self.builder.to_bool(symbol), isinstance(node.op, ast.And)
            short_circuit_result = (
                not is_and if getattr(symbol, "type", None) is Type.BOOL else symbol
            )
            continues = truth if is_and else ~truth
            return self.builder.conditional(
                continues, lambda: from_operand(n + 1), lambda: short_circuit_result
            )

        return from_operand(0)

    def _visit_Compare(self, node: ast.Compare) -> Symbol:
        def from_comparison(n: int, left: Symbol) -> Symbol:
            right = self.visit(node.comparators[n])
            if isinstance(node.ops[n], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                result = self.apply_operator(node.ops[n], left, right)
            else:
                result = compare(self.builder, node.ops[n], left, right)
            if n + 1 == len(node.ops):
                return result
            truth = self.builder.to_bool(result)
            return self.builder.conditional(
                truth, lambda: from_comparison(n + 1, right), lambda: False
            )

        return from_comparison(0, self.visit(node.left))

    def _visit_Subscript(self, node: ast.Subscript) -> Symbol:
        return self.subscript(self.container(node.value), self.visit(node.slice))

    def container(self, node: ast.expr) -> Symbol:
        """Trace what is about to be indexed. The `rows[j]` of `rows[j][i]` is not copied."""
        if not isinstance(node, ast.Subscript):
            return self.visit(node)
        return self.subscript(self.container(node.value), self.visit(node.slice), _choose_in_place)

    def subscript(
        self, container: Symbol, index: Symbol, choose: Callable[..., Symbol] = select_symbol
    ) -> Symbol:
        """Return `container[index]`. An array is loaded once all its axes are indexed.

        `choose` merges the items that a run-time index may pick.
        """
        builder = self.builder
        if isinstance(container, Choice | Poison):
            return builder.map_choices(
                container, lambda one: self.subscript(one, index, choose), choose
            )
        if isinstance(container, ArrayRef):
            cell = builder.index_array(container, index)
            return builder.to_number(cell) if len(cell.prefix) == cell.kind.ndim else cell
        if (
            isinstance(container, tuple | list)
            and isinstance(index, Value | ArrayRef)
            and container
        ):
            position, n = builder.to_index(index, "an index"), len(container)
            kind = "list" if isinstance(container, list) else "tuple"
            builder.check(
                (position < -n) | (position >= n), f"the index is outside a {kind} of {n}"
            )
            position, picked = position + n * (position < 0), container[-1]
            for k in reversed(range(n - 1)):
                picked = choose(position.equals(k), container[k], picked)
            return picked
        if not isinstance(container, tuple | list | dict | range | str):
            raise TraceError(f"{describe_symbol(container)} cannot be indexed")
        item = _evaluate_in_python(operator.getitem, container, index)
        return self._as_local(item) if isinstance(index, slice) else item

    def _as_local(self, made: Symbol) -> Symbol:
        """Return the result of an operation on sequences. If it is a list, it is the kernel's."""
        return lists.new_list(self.builder, made) if isinstance(made, list) else made

    def _visit_Attribute(self, node: ast.Attribute) -> Symbol:
        return self.builder.map_choices(
            self.visit(node.value), lambda holder: self.attribute(holder, node.attr)
        )

    def attribute(self, holder: Symbol, name: str) -> Symbol:
        """Return an attribute of a symbol that is not a `Choice`."""
        symbol = MISSING
        if isinstance(holder, ArrayRef):
            if name in ("shape", "size"):
                shape = self.builder.shape(holder)
                return shape if name == "shape" else math.prod(shape)
            if name == "ndim":
                return holder.kind.ndim - len(holder.prefix)
        elif is_number(holder) and not isinstance(holder, Enum):
            symbol = 0 if name == "ndim" else MISSING
        elif isinstance(holder, Record):
            symbol = holder.fields.get(name, MISSING)
            symbol = self._class_member(holder, holder.cls, name) if symbol is MISSING else symbol
        elif isinstance(holder, tuple) and hasattr(holder, "_fields"):
            if name == "_replace":
                return Partial(replace_fields, (holder,), {})
            if name in holder._fields:
                return getattr(holder, name)
            if (symbol := self._class_member(holder, type(holder), name)) is MISSING:
                known = ", ".join(holder._fields)
                raise TraceError(f"`{type(holder).__name__}` has no `{name}`; it has {known}")
        elif isinstance(holder, list) and name in ("append", "extend"):
            return Partial(getattr(lists, name), (holder,), {})
        elif isinstance(holder, list) and name == "copy":
            return Partial(list, (holder,), {})
        elif holder is math or holder is np:
            symbol = getattr(holder, name, MISSING)
        elif not isinstance(holder, Helper | Partial | tuple | list | dict):
            symbol = self.environment.read(read_attribute, holder, name)
        if symbol is MISSING:
            raise TraceError(f"{describe_symbol(holder)} has no attribute `{name}` in a kernel")
        return symbol

    def _class_member(self, instance: Symbol, cls: type, name: str) -> Symbol:
        """Look up a member of an instance's class, binding methods and evaluating properties."""
        member = self.environment.read(read_class_member, cls, name)
        if isinstance(member, property | functools.cached_property):
            getter = "fget" if isinstance(member, property) else "func"
            return self.call(self.attribute(member, getter), [instance], {})
        if isinstance(member, staticmethod | classmethod):
            first = (cls,) if isinstance(member, classmethod) else ()
            return Partial(self.attribute(member, "__func__"), first, {})
        return Partial(member, (instance,), {}) if isinstance(member, Helper) else member

    def _visit_Call(self, node: ast.Call) -> Symbol:
        function = self.visit(node.func)
        if not generators.is_reduction(function, node):
            return self._call_node(function, node)
        builder, scope = self.builder, self.scope
        state = builder.block, builder.depth, builder.path_condition, builder.location
        statements, changes = len(builder.block), len(builder.changed_lists)
        try:
            return self._call_node(function, node)
        except generators.NeedsLoop:
            builder.block, builder.depth, builder.path_condition, builder.location = state
            del builder.block[statements:]
            builder.undo_list_changes(changes)
            self.scope = scope
        generator, *others = node.args
        assert isinstance(generator, ast.GeneratorExp | ast.ListComp)
        args = generator.generators[0].iter, *others, *(keyword.value for keyword in node.keywords)
        loop, helper = generators.as_loop(function, generator), self.helper
        helper = Helper("<genexpr>", helper.file, lambda: loop, helper.namespace, scope)
        return self.inline(helper, list(self._expand_starred(args)), {})

    def _call_node(self, function: Symbol, node: ast.Call) -> Symbol:
        args = list(self._expand_starred(node.args))
        keywords: dict[str, Symbol] = {}
        for keyword in node.keywords:
            symbol = self.visit(keyword.value)
            keywords.update({keyword.arg: symbol} if keyword.arg else symbol)
        return self.call(function, args, keywords, _source_of(node.func))

    def call(
        self, function: Symbol, args: list[Symbol], keywords: dict[str, Symbol], name: str = ""
    ) -> Symbol:
        """Trace a call and return its result. Error messages refer to the function as `name`."""
        builder = self.builder
        if isinstance(function, Choice | Poison):
            return builder.map_choices(function, lambda one: self.call(one, args, keywords, name))
        if isinstance(function, Partial):
            merged = function.keywords | keywords
            return self.call(function.function, [*function.args, *args], merged, name)
        if isinstance(function, Helper):
            return self.inline(function, args, keywords)
        if isinstance(function, Record):
            return self.call(self.attribute(function, "__call__"), args, keywords, name)
        if function is callable and len(args) == 1:
            subject = args[0]
            return callable(subject) or isinstance(subject, Helper | Partial) or _has_call(subject)
        if function is getattr and len(args) == 2 and isinstance(args[1], str):
            return builder.map_choices(args[0], lambda holder: self.attribute(holder, args[1]))
        if function is np.interp:
            helper = self.environment.read(read_attribute, interpolation, "interp")
            return self.inline(helper, args, keywords)
        if function is functools.partial and args:
            return Partial(args[0], tuple(args[1:]), keywords)
        if isinstance(function, type) and issubclass(function, tuple) and function is not tuple:
            return _evaluate_in_python(function, *args, **keywords)
        if isinstance(function, Hashable) and (function in NUMERIC or function in STRUCTURAL_RULES):
            rule = STRUCTURAL_RULES.get(function) or functools.partial(_call_numeric_rule, function)
            try:
                return rule(builder, *args, **keywords)
            except (TypeError, ValueError):
                raise TraceError(f"`{name}` cannot take these arguments in a kernel") from None
        raise TraceError(
            f"`{name}` cannot be called in a kernel; kernels can call plain Python functions, "
            "and the scalar functions of `math` and NumPy"
        )


_source_of = functools.lru_cache(maxsize=4096)(ast.unparse)


def _choose_in_place(condition: Value, if_true: Symbol, if_false: Symbol) -> Symbol:
    """Choose as `select_symbol` does, but leave lists whole, so that they can still be changed."""
    if if_true is not if_false and any(True for _ in lists.lists_in((if_true, if_false))):
        return Choice(condition, if_true, if_false)
    return select_symbol(condition, if_true, if_false)


def _call_numeric_rule(function: Symbol, builder: Builder, *args: Symbol) -> Symbol:
    if isinstance(function, np.ufunc) and len(args) != function.nin:
        raise TypeError
    return call_numeric(builder, function, *args)


def _has_call(symbol: Symbol) -> bool:
    return isinstance(symbol, Record) and read_class_member(symbol.cls, "__call__") is not MISSING


def _evaluate_in_python(function: Callable[..., Any], *args: Symbol, **keywords: Symbol) -> Symbol:
    """Do an operation on containers at compile time, and turn its errors into `TraceError`."""
    try:
        return function(*args, **keywords)
    except (TypeError, LookupError) as error:
        parts: list[Symbol] = []
        for arg in args:
            parts += [arg.start, arg.stop, arg.step] if isinstance(arg, slice) else [arg]
        if function.__module__ == "_operator" and any(isinstance(part, Value) for part in parts):
            raise TraceError(
                "this needs a constant, but numbers passed as arguments are run-time values; "
                "take it from a global or a closure"
            ) from None
        raise TraceError(f"{type(error).__name__}: {error}") from None
