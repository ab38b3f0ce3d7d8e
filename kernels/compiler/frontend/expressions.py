"""Reading expressions: what is constant is evaluated, and the rest becomes IR."""

from __future__ import annotations

import ast
import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from enum import Enum
from typing import Any

import numpy as np

from undertow.kernels.compiler.ir.values import Type, Value

from .builder import Builder
from .captures import MISSING, Environment, read_attribute, read_class_member
from .equality import compare
from .library import NUMERIC, STRUCTURAL, call_numeric, members, replace_fields
from .symbols import (
    ArrayRef,
    Bound,
    Choice,
    Helper,
    Record,
    Refusal,
    Scope,
    Unusable,
    assigned_flag,
    choose,
    describe,
    is_number,
    plain,
)

_OPERATORS: dict[type, Callable[..., Any]] = {
    getattr(ast, syntax): getattr(operator, name)
    for syntax, name in (
        pair.split(":")
        for pair in """Add:add Sub:sub Mult:mul Div:truediv FloorDiv:floordiv Mod:mod Pow:pow
        BitAnd:and_ BitOr:or_ BitXor:xor LShift:lshift RShift:rshift USub:neg UAdd:pos
        Invert:invert Lt:lt LtE:le Gt:gt GtE:ge Eq:eq NotEq:ne""".split()
    )
}


class ExpressionReader:
    """Evaluates the expressions of one call of one function."""

    def __init__(
        self, builder: Builder, outside: Environment, helper: Helper, scope: Scope
    ) -> None:
        self.builder = builder
        self.outside = outside
        self.helper = helper
        self.scope = scope

    def inline(self, helper: Helper, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        raise NotImplementedError

    def assign(self, target: ast.expr, symbol: Any) -> None:
        raise NotImplementedError

    def read(self, node: ast.expr | ast.stmt) -> Any:
        outer = self.builder.location
        if node.lineno != outer.line:
            self.builder.location = dataclasses.replace(outer, line=node.lineno)
        reader = getattr(self, f"_read_{type(node).__name__}", None)
        if reader is None:
            text = ast.unparse(node).splitlines()[0]
            raise Refusal(f"`{text}` is not part of the kernel language; do this on the host")
        symbol = reader(node)
        self.builder.location = outer
        return symbol

    def _read_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _read_Name(self, node: ast.Name) -> Any:
        name, scope = node.id, self.scope
        while name not in scope.local_names and name not in scope.variables and scope.parent:
            scope = scope.parent
        if name in scope.variables:
            assigned = self.builder.truth(scope.variables.get(assigned_flag(name), True))
            self.builder.check(~assigned, f"`{name}` is read before it is assigned")
            return scope.variables[name]
        if name in scope.local_names:
            raise Refusal(f"`{name}` is read before it is assigned")
        if (symbol := self.outside.global_variable(self.helper.namespace, name)) is MISSING:
            raise Refusal(f"the name `{name}` is not defined")
        return symbol

    def _read_NamedExpr(self, node: ast.NamedExpr) -> Any:
        if self.scope.is_comprehension:
            raise Refusal("`:=` cannot be used inside a comprehension; use a `for` loop")
        symbol, old = self.read(node.value), self.scope.variables.get(node.target.id, MISSING)
        # This may be an operand of `and`, `or` or `if ... else`, which does not always run.
        kept = symbol if old is MISSING else choose(self.builder.live, symbol, old)
        self.assign(node.target, kept)
        return symbol

    def _spread(self, nodes: Sequence[ast.expr]) -> Iterator[Any]:
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from members(*self._spread([node.value]))
            else:
                yield (
                    self._read_ListComp(node)
                    if isinstance(node, ast.GeneratorExp)
                    else self.read(node)
                )

    def _read_Tuple(self, node: ast.Tuple) -> Any:
        return tuple(self._spread(node.elts))

    def _read_List(self, node: ast.List) -> Any:
        return list(self._spread(node.elts))

    def _read_Set(self, node: ast.Set) -> Any:
        items = list(self._spread(node.elts))
        if not all(isinstance(item, int | float | str | None) for item in items):
            raise Refusal("a set in a kernel can hold only constants; use a tuple")
        return frozenset(items)

    def _read_Slice(self, node: ast.Slice) -> Any:
        return slice(*(part and self.read(part) for part in (node.lower, node.upper, node.step)))

    def _read_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        def generate(clauses: Sequence[ast.comprehension]) -> Iterator[Any]:
            if not clauses:
                yield self.read(node.elt)
                return
            for member in members(self.read(clauses[0].iter)):
                self.assign(clauses[0].target, member)
                tests = [self.builder.truth(self.read(test)) for test in clauses[0].ifs]
                if not all(test.is_constant for test in tests):
                    raise Refusal("a comprehension cannot filter at run time; use a `for` loop")
                if all(test.data for test in tests):
                    yield from generate(clauses[1:])

        outer, self.scope = self.scope, Scope({}, parent=self.scope, is_comprehension=True)
        generated = list(generate(node.generators))
        self.scope = outer
        return generated

    def _read_GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        # It is evaluated at once, which is Python's meaning only if it is used up at once.
        raise Refusal("a generator must go straight into a call; to keep its values, use a list")

    def _read_Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Helper:
        keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        return Helper(
            getattr(node, "name", "<lambda>"),
            self.helper.file,
            lambda: node,
            self.helper.namespace,
            self.scope,
            tuple(map(self.read, node.args.defaults)),
            {name.arg: self.read(default) for name, default in keywords if default},
        )

    def operate(self, op: ast.AST, *operands: Any) -> Any:
        if type(op) not in _OPERATORS:
            raise Refusal("the operator `@` is not part of the kernel language; use a loop")
        function = _OPERATORS[type(op)]
        first, method = operands[0], f"__{function.__name__.rstrip('_')}__"
        if isinstance(first, Record) or hasattr(first, "_fields"):
            cls = first.cls if isinstance(first, Record) else type(first)
            if isinstance(own := self._class_member(first, cls, method), Bound):
                return self.call(own, list(operands[1:]), {})
        if isinstance(first, tuple | list) and isinstance(op, ast.Add | ast.Mult):
            return _evaluated(function, *operands)
        return call_numeric(self.builder, function, *operands)

    def _read_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(node.op, self.read(node.left), self.read(node.right))

    def _read_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.read(node.operand)
        if isinstance(node.op, ast.Not):
            return plain(~self.builder.truth(operand))
        return self.operate(node.op, operand)

    def _read_IfExp(self, node: ast.IfExp) -> Any:
        test = self.builder.truth(self.read(node.test))
        return self.builder.either(
            test, lambda: self.read(node.body), lambda: self.read(node.orelse)
        )

    def _read_BoolOp(self, node: ast.BoolOp) -> Any:
        def from_operand(n: int) -> Any:
            symbol = self.read(node.values[n])
            if n + 1 == len(node.values):
                return symbol
            truth, is_and = self.builder.truth(symbol), isinstance(node.op, ast.And)
            known = not is_and if getattr(symbol, "type", None) is Type.BOOL else symbol
            goes_on = truth if is_and else ~truth
            return self.builder.either(goes_on, lambda: from_operand(n + 1), lambda: known)

        return from_operand(0)

    def _read_Compare(self, node: ast.Compare) -> Any:
        def from_comparison(n: int, left: Any) -> Any:
            right = self.read(node.comparators[n])
            if isinstance(node.ops[n], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                holds = self.operate(node.ops[n], left, right)
            else:
                holds = compare(self.builder, node.ops[n], left, right)
            if n + 1 == len(node.ops):
                return holds
            truth = self.builder.truth(holds)
            return self.builder.either(truth, lambda: from_comparison(n + 1, right), lambda: False)

        return from_comparison(0, self.read(node.left))

    def _read_Subscript(self, node: ast.Subscript) -> Any:
        return self.subscript(self.read(node.value), self.read(node.slice))

    def subscript(self, container: Any, index: Any) -> Any:
        b = self.builder
        if isinstance(container, Choice | Unusable):
            return b.for_each_choice(container, lambda one: self.subscript(one, index))
        if isinstance(container, ArrayRef):
            cell = b.indexed(container, index)
            return b.number(cell) if len(cell.prefix) == cell.kind.ndim else cell
        if (
            isinstance(container, tuple | list)
            and isinstance(index, Value | ArrayRef)
            and container
        ):
            position, n = b.integer(index, "an index"), len(container)
            b.check((position < -n) | (position >= n), f"the index is outside a tuple of {n}")
            position, picked = position + n * (position < 0), container[-1]
            for k in reversed(range(n - 1)):
                picked = choose(position.equals(k), container[k], picked)
            return picked
        if not isinstance(container, tuple | list | dict | range | str):
            raise Refusal(f"{describe(container)} cannot be indexed")
        return _evaluated(operator.getitem, container, index)

    def _read_Attribute(self, node: ast.Attribute) -> Any:
        return self.builder.for_each_choice(
            self.read(node.value), lambda holder: self._attribute(holder, node.attr)
        )

    def _attribute(self, holder: Any, name: str) -> Any:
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
                return Bound(replace_fields, (holder,), {})
            is_field = name in holder._fields
            return (
                getattr(holder, name)
                if is_field
                else self._class_member(holder, type(holder), name)
            )
        elif holder is math or holder is np:
            symbol = getattr(holder, name, MISSING)
        elif not isinstance(holder, Helper | Bound | tuple | list | dict):
            symbol = self.outside.read(read_attribute, holder, name)
        if symbol is MISSING:
            raise Refusal(f"{describe(holder)} has no attribute `{name}` in a kernel")
        return symbol

    def _class_member(self, instance: Any, cls: type, name: str) -> Any:
        member = self.outside.read(read_class_member, cls, name)
        if isinstance(member, property | functools.cached_property):
            getter = "fget" if isinstance(member, property) else "func"
            return self.call(self._attribute(member, getter), [instance], {})
        if isinstance(member, staticmethod | classmethod):
            first = (cls,) if isinstance(member, classmethod) else ()
            return Bound(self._attribute(member, "__func__"), first, {})
        return Bound(member, (instance,), {}) if isinstance(member, Helper) else member

    def _read_Call(self, node: ast.Call) -> Any:
        function, args = self.read(node.func), list(self._spread(node.args))
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            symbol = self.read(keyword.value)
            keywords.update({keyword.arg: symbol} if keyword.arg else symbol)
        return self.call(function, args, keywords, ast.unparse(node.func))

    def call(self, function: Any, args: list[Any], keywords: dict[str, Any], name: str = "") -> Any:
        b = self.builder
        if isinstance(function, Choice | Unusable):
            return b.for_each_choice(function, lambda one: self.call(one, args, keywords, name))
        if isinstance(function, Bound):
            merged = function.keywords | keywords
            return self.call(function.function, [*function.args, *args], merged, name)
        if isinstance(function, Helper):
            return self.inline(function, args, keywords)
        if isinstance(function, Record):
            return self.call(self._attribute(function, "__call__"), args, keywords, name)
        if function is callable and len(args) == 1:
            subject = args[0]
            return callable(subject) or isinstance(subject, Helper | Bound) or _has_call(subject)
        if function is functools.partial and args:
            return Bound(args[0], tuple(args[1:]), keywords)
        if isinstance(function, type) and issubclass(function, tuple) and function is not tuple:
            return _evaluated(function, *args, **keywords)
        if isinstance(function, Hashable) and (function in NUMERIC or function in STRUCTURAL):
            rule = STRUCTURAL.get(function) or functools.partial(_numeric, function)
            try:
                return rule(b, *args, **keywords)
            except (TypeError, ValueError):
                raise Refusal(f"`{name}` cannot take these arguments in a kernel") from None
        raise Refusal(
            f"`{name}` cannot be called in a kernel; kernels can call plain Python functions, "
            "and the scalar functions of `math` and NumPy"
        )


def _numeric(function: Any, builder: Builder, *args: Any) -> Any:
    if isinstance(function, np.ufunc) and len(args) != function.nin:
        raise TypeError
    return call_numeric(builder, function, *args)


def _has_call(symbol: Any) -> bool:
    return isinstance(symbol, Record) and read_class_member(symbol.cls, "__call__") is not MISSING


def _evaluated(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """An operation on containers, which Python can do at compile time."""
    try:
        return function(*args, **keywords)
    except (TypeError, LookupError) as error:
        parts = [
            p for a in args for p in ((a.start, a.stop, a.step) if isinstance(a, slice) else [a])
        ]
        if function.__module__ == "_operator" and any(isinstance(part, Value) for part in parts):
            raise Refusal(
                "this needs a constant, but numbers passed as arguments are run-time values; "
                "take it from a global or a closure"
            ) from None
        raise Refusal(f"{type(error).__name__}: {error}") from None
