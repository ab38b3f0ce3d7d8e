"""Appending statements to a kernel while keeping track of when they take effect."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Any, Literal

from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Check, Statement
from undertow.kernels.compiler.ir.values import (
    FALSE,
    INT_MAX,
    INT_MIN,
    TRUE,
    Type,
    Value,
    as_value,
    cast,
    implies,
    select,
)
from undertow.kernels.core.errors import Location

from .symbols import (
    ArrayRef,
    Choice,
    Range,
    Record,
    Refusal,
    Unusable,
    choose,
    describe,
    is_number,
    plain,
)


class Builder:
    """`live` is the condition under which the line being read would run in Python."""

    def __init__(self, ndim: int, location: Location) -> None:
        self.items = tuple(Value("item", Type.INT, data=axis) for axis in range(ndim))
        self.linear = Value("linear", Type.INT)
        self.block: list[Statement] = []
        self.depth = 0
        self.live = TRUE
        self.location = location
        self.arrays: dict[int, ArrayVar] = {}  # by place among the arguments' arrays
        self._extents: dict[tuple[int, int], Value] = {}

    def variable(self, array: ArrayRef) -> ArrayVar:
        """Until a launch says what overlaps, every array is in one group."""
        kind = array.kind
        type = Type.WEAK if kind.weak and kind.dtype.kind == "f" else Type.of(kind.dtype)
        fresh = ArrayVar(len(self.arrays), array.name, kind.dtype, type, kind.ndim, group=0)
        return self.arrays.setdefault(array.leaf, fresh)

    def shape(self, array: ArrayRef) -> tuple[Value, ...]:
        slot = self.variable(array).slot
        return tuple(
            self._extents.setdefault((slot, axis), Value("extent", Type.INT, data=(slot, axis)))
            for axis in range(len(array.prefix), array.kind.ndim)
        )

    def when(self, condition: Value, action: Callable[[], Any]) -> Any:
        """Read an expression that runs only where `condition` holds."""
        outer, self.live = self.live, self.live & condition
        result = action()
        self.live = outer
        return result

    def either(
        self, condition: Value, if_true: Callable[[], Any], if_false: Callable[[], Any]
    ) -> Any:
        # A side that an enclosing test has ruled out is not read, so it need not make sense.
        if implies(self.live, condition):
            return if_true()
        if implies(self.live, ~condition):
            return if_false()
        return choose(condition, self.when(condition, if_true), self.when(~condition, if_false))

    def for_each_choice(self, symbol: Any, action: Callable[[Any], Any]) -> Any:
        if isinstance(symbol, Unusable):
            raise Refusal(symbol.reason)
        if not isinstance(symbol, Choice):
            return action(symbol)
        return self.either(
            symbol.condition,
            lambda: self.for_each_choice(symbol.if_true, action),
            lambda: self.for_each_choice(symbol.if_false, action),
        )

    def check(self, failed: Value, message: str) -> None:
        if (failed := self.live & failed) is not FALSE:
            self.block.append(Check(failed, message, self.location))

    def number(self, symbol: Any) -> Value:
        if isinstance(symbol, int) and not INT_MIN <= symbol <= INT_MAX:
            raise Refusal(f"{symbol} does not fit in a 64-bit integer; write it as a float")
        if is_number(symbol):
            return as_value(symbol)
        if isinstance(symbol, Choice | Unusable):
            return as_value(self.for_each_choice(symbol, self.number))
        if not isinstance(symbol, ArrayRef):
            raise Refusal(f"a number is needed here, but this is {describe(symbol)}")
        if len(symbol.prefix) < symbol.kind.ndim:
            raise Refusal(
                f"a number is needed here, but `{symbol.name}` has {symbol.kind.ndim} axes and "
                f"{len(symbol.prefix)} of them are indexed; a kernel works on one cell at a time"
            )
        variable = self.variable(symbol)
        value = Value("load", variable.type, depth=self.depth)
        self._access("load", variable, symbol.prefix, value)
        return value

    def integer(self, symbol: Any, what: str) -> Value:
        value = self.number(symbol)
        if value.type.is_float:
            raise Refusal(f"{what} must be an integer, not a float; use `//` or `int(...)`")
        return cast(value, Type.INT)

    def truth(self, symbol: Any) -> Value:
        if isinstance(symbol, Choice | Unusable):
            return as_value(self.for_each_choice(symbol, self.truth))
        if isinstance(symbol, Value | ArrayRef):
            return cast(self.number(symbol), Type.BOOL)
        if isinstance(symbol, Range):
            return select(symbol.step > 0, symbol.start < symbol.stop, symbol.start > symbol.stop)
        cls = symbol.cls if isinstance(symbol, Record) else type(symbol)
        is_fixed = is_number(symbol) or isinstance(symbol, tuple | list | dict | range | str | None)
        if (
            not is_fixed
            and (hasattr(cls, "__bool__") or hasattr(cls, "__len__"))
            and not isinstance(symbol, Enum)
        ):
            raise Refusal(f"a kernel cannot test the truth of {describe(symbol)}; test a member")
        return as_value(bool(symbol))

    def to_integer(self, value: Value) -> Any:
        if value.type.is_float:
            self.check(
                ~((value < 2.0**63) & (value >= -(2.0**63))),
                "this float is NaN or too large to be an integer",
            )
        return plain(cast(value, Type.INT))

    def indexed(self, array: ArrayRef, index: Any) -> ArrayRef:
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, slice) or part is Ellipsis for part in parts):
            raise Refusal(f"a kernel cannot slice `{array.name}`; index one cell, or use a loop")
        prefix = (*array.prefix, *(self.integer(part, "an index") for part in parts))
        if len(prefix) > array.kind.ndim:
            raise Refusal(
                f"`{array.name}` has {array.kind.ndim} axes, but is given {len(prefix)} indices"
            )
        return ArrayRef(array.leaf, array.kind, array.name, prefix)

    def write(self, kind: Literal["store", "add"], target: Any, index: Any, symbol: Any) -> None:
        value = self.number(symbol)

        def write_to(array: Any) -> None:
            if not isinstance(array, ArrayRef):
                raise Refusal(f"a kernel can write only to arrays, and this is {describe(array)}")
            cell, variable = self.indexed(array, index), self.variable(array)
            if len(cell.prefix) < variable.ndim:
                raise Refusal(
                    f"`{array.name}` has {variable.ndim} axes, but is given {len(cell.prefix)} "
                    "indices; a kernel writes one cell at a time"
                )
            if value.type.is_float and not variable.type.is_float:
                raise Refusal(
                    f"`{array.name}` holds {variable.dtype}, so this float would be cut short; "
                    "make it a float array, or say so with `int(...)` or a comparison"
                )
            if kind == "add" and variable.type is Type.BOOL:
                raise Refusal(f"`{array.name}` holds booleans, which cannot be added to")
            self._access(kind, variable, cell.prefix, cast(value, variable.type))

        self.for_each_choice(target, write_to)

    def _access(self, kind: Any, array: ArrayVar, index: tuple[Value, ...], value: Value) -> None:
        self.block.append(Access(kind, array, index, value, self.live, self.location))
