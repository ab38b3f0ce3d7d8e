"""The builder appends statements to a kernel's IR, and converts symbols to IR values."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Literal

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
    LocalList,
    Poison,
    Record,
    RuntimeRange,
    Symbol,
    TraceError,
    describe_symbol,
    is_number,
    select_symbol,
    unwrap_constant,
)


class Builder:
    """The IR of the kernel that is being traced, and the point at which statements are added.

    Attributes
    ----------
    items, linear : tuple of Value, and Value
        The leaves for the work item's index and its linear index.
    block : list of Statement
        The block that statements are appended to.
    depth : int
        The number of run-time loops around that block.
    path_condition : Value
        The condition under which Python would run the current line, given that it has entered the
        block. It becomes the guard of each new statement.
    location : Location
        The current line, for error messages.
    arrays : dict of int to ArrayVar
        The variable for each array that has been used, by its `ArrayRef.leaf`.
    changed_lists : list of (LocalList, tuple)
        Each change to a list so far, with the items that it had before.
    read_lists : list of LocalList, or None
        The lists that the generator which is being traced has read, if there is one.
    """

    def __init__(self, ndim: int, location: Location) -> None:
        self.items = tuple(Value("item", Type.INT, data=axis) for axis in range(ndim))
        self.linear = Value("linear", Type.INT)
        self.block: list[Statement] = []
        self.depth = 0
        self.path_condition = TRUE
        self.location = location
        self.arrays: dict[int, ArrayVar] = {}
        self.changed_lists: list[tuple[LocalList, tuple[Symbol, ...]]] = []
        self.read_lists: list[LocalList] | None = None
        self._extents: dict[tuple[int, int], Value] = {}

    def undo_list_changes(self, count: int) -> None:
        """Undo all but the first `count` changes to lists, in order to trace some code again."""
        while len(self.changed_lists) > count:
            changed, before = self.changed_lists.pop()
            changed[:] = before

    def array_variable(self, array: ArrayRef) -> ArrayVar:
        """Return the IR variable for an array, giving it the next slot on its first use.

        Every array is in one alias group, until a launch shows which of them overlap.
        """
        kind = array.kind
        type = Type.WEAK if kind.weak and kind.dtype.kind == "f" else Type.of(kind.dtype)
        candidate = ArrayVar(len(self.arrays), array.name, kind.dtype, type, kind.ndim, group=0)
        return self.arrays.setdefault(array.leaf, candidate)

    def shape(self, array: ArrayRef) -> tuple[Value, ...]:
        """Return an array's size on each axis that has not been indexed yet."""
        slot = self.array_variable(array).slot
        return tuple(
            self._extents.setdefault((slot, axis), Value("extent", Type.INT, data=(slot, axis)))
            for axis in range(len(array.prefix), array.kind.ndim)
        )

    def _evaluate_if(self, condition: Value, action: Callable[[], Symbol]) -> Symbol:
        """Evaluate an expression whose statements take effect only where `condition` holds."""
        outer, self.path_condition = self.path_condition, self.path_condition & condition
        result = action()
        self.path_condition = outer
        return result

    def conditional(
        self,
        condition: Value,
        if_true: Callable[[], Symbol],
        if_false: Callable[[], Symbol],
        choose: Callable[..., Symbol] = select_symbol,
    ) -> Symbol:
        """Evaluate `if_true() if condition else if_false()`, guarding each side."""
        # A side that an enclosing test has ruled out is not traced, so it need not be valid.
        if implies(self.path_condition, condition):
            return if_true()
        if implies(self.path_condition, ~condition):
            return if_false()
        return choose(
            condition,
            self._evaluate_if(condition, if_true),
            self._evaluate_if(~condition, if_false),
        )

    def map_choices(
        self,
        symbol: Symbol,
        action: Callable[[Symbol], Symbol],
        choose: Callable[..., Symbol] = select_symbol,
    ) -> Symbol:
        """Apply `action` to a symbol, or to each side of a `Choice` and merge the results.

        Raises `TraceError` on meeting a `Poison`.
        """
        if isinstance(symbol, Poison):
            raise TraceError(symbol.reason)
        if not isinstance(symbol, Choice):
            return action(symbol)
        return self.conditional(
            symbol.condition,
            lambda: self.map_choices(symbol.if_true, action, choose),
            lambda: self.map_choices(symbol.if_false, action, choose),
            choose,
        )

    def check(self, failed: Value, message: str) -> None:
        """Append a check that fails the launch if this line is reached and `failed` is true."""
        if (failed := self.path_condition & failed) is not FALSE:
            self.block.append(Check(failed, message, self.location))

    def to_number(self, symbol: Symbol) -> Value:
        """Convert a symbol to a value. A fully indexed or 0-d array is loaded."""
        if isinstance(symbol, int) and not INT_MIN <= symbol <= INT_MAX:
            raise TraceError(f"{symbol} does not fit in a 64-bit integer; write it as a float")
        if is_number(symbol):
            return as_value(symbol)
        if isinstance(symbol, Choice | Poison):
            return as_value(self.map_choices(symbol, self.to_number))
        if not isinstance(symbol, ArrayRef):
            raise TraceError(f"a number is needed here, but this is {describe_symbol(symbol)}")
        if len(symbol.prefix) < symbol.kind.ndim:
            raise TraceError(
                f"a number is needed here, but `{symbol.name}` has {symbol.kind.ndim} axes and "
                f"{len(symbol.prefix)} of them are indexed; a kernel works on one cell at a time"
            )
        variable = self.array_variable(symbol)
        value = Value("load", variable.type, depth=self.depth)
        self._access("load", variable, symbol.prefix, value)
        return value

    def to_index(self, symbol: Symbol, what: str) -> Value:
        """Convert a symbol to an integer value. A float is an error, which calls it `what`."""
        value = self.to_number(symbol)
        if value.type.is_float:
            raise TraceError(f"{what} must be an integer, not a float; use `//` or `int(...)`")
        return cast(value, Type.INT)

    def to_bool(self, symbol: Symbol) -> Value:
        """Convert a symbol to a boolean value, as Python's `bool` does."""
        if isinstance(symbol, Choice | Poison):
            return as_value(self.map_choices(symbol, self.to_bool))
        if isinstance(symbol, Value | ArrayRef):
            return cast(self.to_number(symbol), Type.BOOL)
        if isinstance(symbol, RuntimeRange):
            return select(symbol.step > 0, symbol.start < symbol.stop, symbol.start > symbol.stop)
        cls = symbol.cls if isinstance(symbol, Record) else type(symbol)
        has_constant_truth = is_number(symbol) or isinstance(
            symbol, tuple | list | dict | range | str | None
        )
        if (
            not has_constant_truth
            and (hasattr(cls, "__bool__") or hasattr(cls, "__len__"))
            and not isinstance(symbol, Enum)
        ):
            raise TraceError(
                f"a kernel cannot test the truth of {describe_symbol(symbol)}; test a member"
            )
        return as_value(bool(symbol))

    def truncate(self, value: Value) -> Symbol:
        """Convert a value to an integer as `int` does, with a check that a float fits."""
        if value.type.is_float:
            self.check(
                ~((value < 2.0**63) & (value >= -(2.0**63))),
                "this float is NaN or too large to be an integer",
            )
        return unwrap_constant(cast(value, Type.INT))

    def index_array(self, array: ArrayRef, index: Symbol) -> ArrayRef:
        """Return an array with more of its axes indexed, without loading from it."""
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, slice) or part is Ellipsis for part in parts):
            raise TraceError(f"a kernel cannot slice `{array.name}`; index one cell, or use a loop")
        prefix = (*array.prefix, *(self.to_index(part, "an index") for part in parts))
        if len(prefix) > array.kind.ndim:
            raise TraceError(
                f"`{array.name}` has {array.kind.ndim} axes, but is given {len(prefix)} indices"
            )
        return ArrayRef(array.leaf, array.kind, array.name, prefix)

    def write(
        self, kind: Literal["store", "add"], target: Symbol, index: Symbol, symbol: Symbol
    ) -> None:
        """Append a store or an atomic addition of `symbol` to `target[index]`."""
        value = self.to_number(symbol)

        def write_to(array: Symbol) -> None:
            if not isinstance(array, ArrayRef):
                raise TraceError(
                    f"a kernel can write only to arrays, and this is {describe_symbol(array)}"
                )
            cell, variable = self.index_array(array, index), self.array_variable(array)
            if len(cell.prefix) < variable.ndim:
                raise TraceError(
                    f"`{array.name}` has {variable.ndim} axes, but is given {len(cell.prefix)} "
                    "indices; a kernel writes one cell at a time"
                )
            if value.type.is_float and not variable.type.is_float:
                raise TraceError(
                    f"`{array.name}` holds {variable.dtype}, so this float would be truncated; "
                    "make it a float array, or convert the value with `int(...)` or a comparison"
                )
            if kind == "add" and variable.type is Type.BOOL:
                raise TraceError(f"`{array.name}` holds booleans, which cannot be added to")
            self._access(kind, variable, cell.prefix, cast(value, variable.type))

        self.map_choices(target, write_to)

    def _access(
        self,
        kind: Literal["load", "store", "add"],
        array: ArrayVar,
        index: tuple[Value, ...],
        value: Value,
    ) -> None:
        self.block.append(Access(kind, array, index, value, self.path_condition, self.location))
