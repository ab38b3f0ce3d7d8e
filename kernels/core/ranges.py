"""The sets of indices that a launch can visit: a box with offsets, or a list of cells."""

from __future__ import annotations

import hashlib
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .errors import ArgumentError


def as_integers(values: Any, what: str) -> tuple[int, ...]:
    """Return one integer or a sequence of them as a tuple. `what` names it in an error."""
    try:
        return tuple(map(operator.index, values if isinstance(values, Iterable) else [values]))
    except TypeError:
        raise ArgumentError(f"{what} must be whole numbers, not {values!r}") from None


@dataclass(frozen=True, init=False)
class _Box:
    size: tuple[int, ...]
    offsets: tuple[int, ...]

    def __init__(self, *args: Any, size: Any = None, offsets: Any = None) -> None:
        if args and size is offsets is None:  # quickly, since a time loop may make one each step
            lengths: tuple[int, ...] = ()
            starts = lengths
            for arg in args:
                if type(arg) is not range or arg.step != 1:
                    break
                lengths, starts = (*lengths, len(arg)), (*starts, arg.start)
            else:
                self.__dict__.update(size=lengths, offsets=starts)
                return
        if len(args) == 1 and isinstance(args[0], _Box):
            args = args[0].ranges
        elif len(args) == 1 and isinstance(args[0], tuple | list) and _has_ranges(args[0]):
            args = tuple(args[0])
        if _has_ranges(args) and size is None and offsets is None:
            if not all(isinstance(arg, range) and arg.step == 1 for arg in args):
                raise ArgumentError(f"each axis needs a range with a step of 1, not {args}")
            size, offsets = map(len, args), (arg.start for arg in args)
        else:
            given = [*args, *(keyword for keyword in (size, offsets) if keyword is not None)]
            if len(given) not in (1, 2) or (size is None and not args):
                raise ArgumentError("give a size and its offsets, or one range for each axis")
            size, offsets = given[0], given[1] if len(given) == 2 else None
        size = as_integers(size, "the size of a range")
        offsets = (0,) * len(size) if offsets is None else as_integers(offsets, "offsets")
        if not size or min(size) < 0:
            raise ArgumentError(f"a range needs one or more sizes, none negative, not {size}")
        if len(offsets) != len(size):
            raise ArgumentError(f"the size {size} and offsets {offsets} differ in length")
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "offsets", offsets)

    @cached_property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.size)

    @cached_property
    def count(self) -> int:
        """The number of work items."""
        return math.prod(self.size)

    @property
    def ranges(self) -> tuple[range, ...]:
        """The indices that are visited along each axis, as Python ranges."""
        return tuple(range(o, o + n) for o, n in zip(self.offsets, self.size, strict=True))

    def cell(self, linear: int) -> tuple[int, ...]:
        """Return the index of the work item that has a linear index.

        Parameters
        ----------
        linear : int
            The work item's position in C order, counted from 0.

        Returns
        -------
        tuple of int
            Its index on each axis, with the offsets added.
        """
        place = np.unravel_index(linear, self.size)
        return tuple(int(p) + o for p, o in zip(place, self.offsets, strict=True))


def _has_ranges(values: Iterable[Any]) -> bool:
    return any(isinstance(value, range) for value in values)


class KernelParameters(_Box):
    """A range of indices that need not start at zero, for use as a workspec or an `ndrange`.

    It covers the indices `offset` to `offset + size - 1` on each axis. Negative indices lie in the
    halo.

    Parameters
    ----------
    *args : range or tuple of int
        Either one Python `range` for each axis, each with a step of 1, or `size` and `offsets` by
        position.
    size : int or tuple of int, optional
        The number of indices along each axis, in array order.
    offsets : int or tuple of int, default 0
        The first index along each axis.

    Examples
    --------
    >>> from undertow.kernels import KernelParameters
    >>> KernelParameters((4, 6), (0, -1)).ranges
    (range(0, 4), range(-1, 5))
    >>> KernelParameters(range(4), range(-1, 5)).offsets
    (0, -1)
    """


class OffsetStaticSize(_Box):
    """A range with offsets whose bounds are compiled into a kernel.

    `configure_kernel` returns one as the `worksize` of a range that does not start at zero. To
    describe a range yourself, use `KernelParameters`.

    Parameters
    ----------
    *args : range or tuple of int
        Either one Python `range` for each axis, or `size` and `offsets` by position.
    size : int or tuple of int, optional
        The number of indices along each axis, in array order.
    offsets : int or tuple of int, default 0
        The first index along each axis.
    """


class CellMap:
    """The range of an `active_cells_map`: a private copy of a list of cells to visit."""

    def __init__(self, cells: ArrayLike) -> None:
        given = np.asarray(cells)
        if given.ndim != 2 or not given.shape[1] or (given.size and given.dtype.kind not in "iu"):
            raise ArgumentError(
                "active_cells_map must be an (n, ndim) array of integers, such as "
                f"np.argwhere(mask), not {given.dtype} with shape {given.shape}"
            )
        self.cells = np.array(given, np.int64, order="C")
        self.count, self.ndim = self.cells.shape
        self._digest = (self.ndim, hashlib.blake2b(self.cells.tobytes()).digest())

    @property
    def ranges(self) -> tuple[range, ...]:
        """The smallest box that encloses the cells, as a Python range for each axis."""
        return tuple(range(c.min(), c.max() + 1) if c.size else range(0) for c in self.cells.T)

    def cell(self, linear: int) -> tuple[int, ...]:
        """Return the index of the work item that has this linear index."""
        return tuple(self.cells[linear].tolist())

    def require_distinct(self) -> None:
        """Raise an error if a cell is listed twice, since its two work items would race."""
        cells, counts = np.unique(self.cells, axis=0, return_counts=True)
        if len(cells) < self.count:
            repeated = tuple(cells[counts.argmax()].tolist())
            raise ArgumentError(f"active_cells_map lists the cell {repeated} more than once")

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CellMap) and self._digest == other._digest


WorkRange: TypeAlias = OffsetStaticSize | CellMap


def as_box(ndrange: Any) -> OffsetStaticSize:
    """Convert a size, a tuple of sizes or of ranges, or `KernelParameters` to a box."""
    if (kind := type(ndrange)) is KernelParameters:
        return _cached_box(ndrange.size, ndrange.offsets)
    if kind is int or (kind is tuple and _ONLY_INT.issuperset(map(type, ndrange))):
        return _cached_box(ndrange)
    return ndrange if isinstance(ndrange, OffsetStaticSize) else OffsetStaticSize(ndrange)


_ONLY_INT = frozenset({int})
_cached_box = lru_cache(maxsize=1024)(OffsetStaticSize)
