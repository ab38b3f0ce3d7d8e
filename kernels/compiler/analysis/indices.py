"""Index analysis finds what is known about integer values, given the range and the layouts.

Each integer is written as an affine form, such as `2 * i + 1`, and is bounded by interval
arithmetic. The proofs of bounds and of freedom from races are built on these two.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from undertow.kernels.compiler.ir.nodes import Access, Function, Loop, nested
from undertow.kernels.compiler.ir.values import INT_MAX, INT_MIN, TRUE, Type, Value, walk
from undertow.kernels.core.layout import Layout
from undertow.kernels.core.ranges import CellMap, WorkRange

#: The least and the greatest value of an integer, both included.
Interval: TypeAlias = tuple[int, int]
UNKNOWN: Interval = INT_MIN, INT_MAX


@dataclass(frozen=True)
class Geometry:
    """A launch's range, and the layout of the array in each slot.

    If `static` is true, they are compiled into the kernel as constants.
    """

    range: WorkRange
    layouts: tuple[Layout, ...]
    static: bool
    workgroup: tuple[int, ...] | None = None  # the GPU block shape that the user asked for, if any


@dataclass(frozen=True)
class Affine:
    """An integer in the form `constant + sum(coefficient * term)`.

    `terms` maps each term to its coefficient, which is never zero. A term is any value that cannot
    be broken down further, such as a work item's index, a loop counter or `i // 2`.
    """

    terms: dict[Value, int]
    constant: int

    def plus(self, other: Affine, factor: int = 1) -> Affine:
        """Return the form of `self + factor * other`."""
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + factor * coefficient
        return Affine(
            {t: c for t, c in terms.items() if c}, self.constant + factor * other.constant
        )


_ZERO = Affine({}, 0)


class Indices:
    """The affine forms and intervals of a function's integer values, for one geometry.

    They are computed on demand. Guards are ignored, so the results hold on every path.
    """

    def __init__(self, function: Function, geometry: Geometry) -> None:
        self.function, self.geometry = function, geometry
        # Whether the range is a list of cells (an `active_cells_map`) and not a box.
        self.is_mapped = isinstance(geometry.range, CellMap)
        self.loops_around = dict(nested(function.body))
        self._loops = {s.counter: s for s in self.loops_around if isinstance(s, Loop)}
        self._forms: dict[Value, Affine] = {}
        self._intervals = {function.linear: (0, geometry.range.count - 1)}
        for item, indices in zip(function.items, geometry.range.ranges, strict=True):
            self._intervals[item] = indices.start, indices.stop - 1
        self._seen: set[Value] = set()

    def form(self, root: Value) -> Affine:
        """Return the affine form of an integer value."""
        for value in walk([root], self._seen, lambda v: v.args if v.type is Type.INT else ()):
            self._forms[value] = self._compute_form(value)
        return self._forms[root]

    def interval(self, value: Value) -> Interval:
        """Return an interval that contains every number that an integer value can take."""
        return self.form_interval(self.form(value))

    def form_interval(self, form: Affine) -> Interval:
        """Return an interval that contains every number that an affine form can take."""
        ends = [[c * end for end in self._intervals[term]] for term, c in form.terms.items()]
        return _unless_overflow(
            form.constant + sum(map(min, ends)), form.constant + sum(map(max, ends))
        )

    def cell(self, access: Access) -> list[Affine]:
        """Return the affine form of an access's index on each axis.

        The form is zero on a broadcast axis, where all indices refer to the same cell.
        """
        strides = self.geometry.layouts[access.array.slot].strides
        return [self.form(i) if s else _ZERO for i, s in zip(access.index, strides, strict=True)]

    def is_uniform(self, term: Value) -> bool:
        """Return whether a term is the same for every work item."""
        return all(v.args or v.op in ("const", "scalar", "extent") for v in walk([term]))

    def constant_range(self, loop: Loop) -> range | None:
        """Return the range of a loop's counter, or None if the geometry does not fix it."""
        bounds = [self.form(bound) for bound in (loop.start, loop.stop, loop.step)]
        if any(bound.terms for bound in bounds) or not bounds[2].constant:
            return None
        return range(*(bound.constant for bound in bounds))

    def is_unconditional(self, access: Access) -> bool:
        """Return whether every work item makes this access, in every iteration.

        The loops around it must have constant ranges and no early exit.
        """
        return access.guard is TRUE and all(
            loop.guard is TRUE and loop.proceed is TRUE and self.constant_range(loop) is not None
            for loop in self.loops_around[access]
        )

    def never_runs(self, access: Access) -> bool:
        """Return whether an access is inside a loop whose range is known to be empty."""
        return any(self.constant_range(loop) == range(0) for loop in self.loops_around[access])

    def attains_bounds(self, form: Affine) -> bool:
        """Return whether an unconditional access always reaches both ends of a form's interval."""
        kinds = [term.op for term in form.terms if term.op != "counter"]
        independent = set(kinds) <= {"item"} and not self.is_mapped
        return independent or kinds in (["item"], ["linear"])

    def _compute_form(self, value: Value) -> Affine:
        if value.is_constant and not value.type.is_float:
            return Affine({}, int(value.data))
        if value.op == "extent":
            slot, axis = value.data
            return Affine({}, self.geometry.layouts[slot].shape[axis])
        if value.type is Type.INT and value.op in ("add", "sub", "neg", "mul"):
            a, b = self._forms[value.args[0]], self._forms[value.args[-1]]
            if value.op == "neg":
                return _ZERO.plus(a, -1)
            if value.op != "mul":
                return a.plus(b, 1 if value.op == "add" else -1)
            if not (a.terms and b.terms):
                return _ZERO.plus(a, b.constant) if a.terms else _ZERO.plus(b, a.constant)
        if value not in self._intervals:
            low, high = self._intervals[value] = self._compute_interval(value)
            if low == high and self.is_uniform(value):
                return Affine({}, low)
        return Affine({value: 1}, 0)

    def _compute_interval(self, value: Value) -> Interval:
        if value.type is Type.BOOL:
            return 0, 1
        if value.op == "counter":
            return self._counter_interval(self._loops[value])
        if value.type is not Type.INT or not value.args:
            return UNKNOWN
        args = [self.interval(arg) for arg in value.args]
        lows, highs = zip(*args, strict=True)
        a, b = args[0], args[-1]
        match value.op:
            case "cast":
                return a
            case "min" | "max":
                pick = min if value.op == "min" else max
                return pick(lows), pick(highs)
            case "select":
                return min(lows[1:]), max(highs[1:])
            case "abs":
                return _unless_overflow(max(0, a[0], -a[1]), max(-a[0], a[1]))
            case "mod" if b[0] > 0:
                return 0, b[1] - 1
            case "floordiv" if b[0] > 0:
                return min(a[0] // d for d in b), max(a[1] // d for d in b)
            case "mul":
                products = [x * y for x in a for y in b]
                return _unless_overflow(min(products), max(products))
        return UNKNOWN

    def _counter_interval(self, loop: Loop) -> Interval:
        if (known := self.constant_range(loop)) is not None:
            return (min(known[0], known[-1]), max(known[0], known[-1])) if known else UNKNOWN
        start, stop, step = map(self.interval, (loop.start, loop.stop, loop.step))
        if step[0] > 0:
            return start[0], max(start[0], stop[1] - 1)
        return (min(start[1], stop[0] + 1), start[1]) if step[1] < 0 else UNKNOWN


def _unless_overflow(low: int, high: int) -> Interval:
    """Return the interval, or `UNKNOWN` if it exceeds 64 bits, where an integer wraps around."""
    return (low, high) if low >= INT_MIN and high <= INT_MAX else UNKNOWN
