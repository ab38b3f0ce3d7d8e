"""Indexing with arrays of integers and with masks, which NumPy calls advanced indexing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from undertow.kernels.arrays.architectures import borrow
from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.external import CuPyArray
from undertow.kernels.arrays.overlap import overlap
from undertow.kernels.arrays.sharding import unsupported_error
from undertow.kernels.compiler.frontend.intrinsics import atomic_add, index
from undertow.kernels.core.errors import KernelError
from undertow.kernels.runtime.kernel import kernel

from .operands import (
    along,
    arrays_among,
    as_arrays,
    as_type,
    collapsed,
    empty,
    expanded,
    require_whole,
    shared_architecture,
    to_front,
)
from .table import implements, xp


@kernel
def move_points(move: Any, order: Any, array: Any, points: Any, indices: Any) -> None:
    """Move values between `points[p, ...]` and `array[indices[0][p], indices[1][p], ...]`."""
    p, rest = order(index())
    sizes = array.shape[: len(indices)]
    cell = [i[p] + n if i[p] < 0 else i[p] for i, n in zip(indices, sizes, strict=True)]
    move(array, (*cell, *rest), points, (p, *rest))


def _gather(array: Any, cell: Any, points: Any, point: Any) -> None:
    points[point] = array[cell]


def _scatter(array: Any, cell: Any, points: Any, point: Any) -> None:
    array[cell] = points[point]


def _scatter_add(array: Any, cell: Any, points: Any, point: Any) -> None:
    atomic_add(array, cell, points[point])


def _points_first(item: Any) -> Any:
    return item[0], item[1:]


def _points_last(item: Any) -> Any:
    return item[-1], item[:-1]


def _as_index(part: Any) -> Any:
    """Return one part of a key as a slice, None, an ellipsis, a NumPy array or an `Array`."""
    if part is None or part is Ellipsis or isinstance(part, slice):
        return part
    if isinstance(part, CuPyArray):
        part = borrow(part)
    elif arrays_among(part):
        (part,) = as_arrays(part)
    else:
        part = np.asarray(part, int if isinstance(part, list | tuple) and not part else None)
    if part.dtype.kind not in "biu":
        raise IndexError(f"an index must be a slice, integers or booleans, not {part.dtype}")
    return part


def _is_mask(part: Any) -> bool:
    return isinstance(part, Array | np.ndarray) and part.dtype.kind == "b"


def _axes_taken(part: Any) -> int:
    return part.ndim if _is_mask(part) else int(part is not None and part is not Ellipsis)


def _true_cells(mask: Any) -> tuple[Any, ...]:
    if isinstance(mask, Array):
        try:
            mask = mask.control_flow_view()
        except KernelError as error:
            raise type(error)(
                "the size of `x[mask]` depends on the mask's values, which a program cannot read; "
                "use `np.where(mask, x, 0)`, or `where=mask` in a reduction"
            ) from None
    return np.nonzero(np.atleast_1d(mask))


class _Selection:
    """The cells that a key selects: `indices` into some `axes` of a `view`."""

    def __init__(self, array: Array, key: Any) -> None:
        parts = [*map(_as_index, key if isinstance(key, tuple) else (key,))]
        if any(isinstance(part, Array) and part.is_sharded for part in parts):
            raise unsupported_error("the place of an index")
        skipped, axis = array.ndim - sum(map(_axes_taken, parts)), 0
        basic: list[Any] = []
        self.axes: list[int] = []
        self.indices: list[Any] = []
        places: list[int] = []
        masks: dict[int, tuple[int, ...]] = {}
        for place, part in enumerate(parts):
            if not isinstance(part, Array | np.ndarray):
                basic.append(part)
                axis += skipped if part is Ellipsis else 1
                continue
            found = _true_cells(part) if _is_mask(part) else (part,)
            masks |= {axis: part.shape} if _is_mask(part) else {}
            basic += [slice(None)] * _axes_taken(part) or [None]
            self.axes += range(axis, axis := axis + len(found))
            self.indices += found
            places.append(place)
        self.view = view = array[(*basic, *([] if Ellipsis in basic else [...]))]
        require_whole(view, self.axes, "an index")
        for axis, shape in masks.items():
            if shape != view.shape[axis : axis + len(shape)]:
                raise IndexError(f"a mask of shape {shape} does not fit an array of {array.shape}")
        shapes = [i.shape for i in self.indices]
        try:
            self._points = np.broadcast_shapes(*shapes)
        except ValueError:
            raise IndexError(f"indices of shapes {shapes} do not broadcast together") from None
        # As in NumPy, the points come first if the arrays in the key are not next to each other.
        self._at = self.axes[0] if places[-1] - places[0] < len(places) else 0
        rest = [n for axis, n in enumerate(view.shape) if axis not in self.axes]
        self.shape = (*rest[: self._at], *self._points, *rest[self._at :])
        self._flat_shape = (*rest[: self._at], math.prod(self._points), *rest[self._at :])
        self.indices = [*map(self._flattened, self.indices, self.axes)]
        self.arch = shared_architecture([view, *arrays_among(self.indices)])

    def _flattened(self, indices: Any, axis: int) -> Any:
        if isinstance(indices, Array):
            return expanded(as_type(indices, np.int64), self._points).reshape(-1)
        flat, size = np.broadcast_to(indices, self._points).ravel(), self.view.shape[axis]
        if (outside := flat[(flat < -size) | (flat >= size)]).size:
            raise IndexError(f"index {outside[0]} is out of bounds for an axis of size {size}")
        return flat.astype(np.int64) % max(size, 1)

    def _launch(self, move: Any, points: Array) -> None:
        """Run `move`, where `points` has one axis for the points, and then the view's others."""
        if not points.size:
            return
        arch = shared_architecture([self.view, points]).local
        indices = tuple(i if isinstance(i, Array) else arch.array(i) for i in self.indices)
        array, points = collapsed([to_front(self.view, self.axes), points], points.ndim - 1, 1)
        count, *rest = points.shape
        is_last = rest == [1] or abs(points.layout.strides[0]) < abs(points.layout.strides[-1])
        order, size = (_points_last, (*rest, count)) if is_last else (_points_first, (count, *rest))
        move_points(arch)(move, order, array, points, indices, ndrange=size)

    def read(self) -> Array:
        """Return a copy of the selected cells."""
        out = empty(self.arch, self._flat_shape, self.view.dtype)
        self._launch(_gather, to_front(out, [self._at]))
        return out.view_of(out.outline.reshape(self.shape))

    def write(self, values: Any, *, add: bool = False) -> None:
        """Set the selected cells, or add to them."""
        points = empty(self.arch, self.shape, self.view.dtype)
        points[...] = values
        points = to_front(points.local.reshape(self._flat_shape), [self._at])
        if given := arrays_among(self.indices):
            if any(overlap(indices, self.view) for indices in given):
                self.indices = [indices.copy() for indices in self.indices]
        elif not add and points.size:
            # Where an index is repeated, the last value counts.
            sizes = [self.view.shape[axis] for axis in self.axes]
            cells = np.ravel_multi_index(self.indices, sizes)
            last = cells.size - 1 - np.unique(cells[::-1], return_index=True)[1]
            if last.size < cells.size:
                points, self.indices = points[last], [indices[last] for indices in self.indices]
        self._launch(_scatter_add if add else _scatter, points)


def gather(array: Array, key: Any) -> Array:
    """Return `array[key]`, for a key that holds arrays."""
    found = _Selection(array, key).read()
    found._is_scalar = not found.ndim
    parts = key if isinstance(key, tuple) else (key,)
    if found.ndim and not any(np.ndim(part) or _is_mask(_as_index(part)) for part in parts):
        # Outside a program this would be a view, so a write to it must not be lost unseen.
        found.buffer.writable = False
    return found


def scatter(array: Array, key: Any, values: Any) -> None:
    """Set `array[key] = values`, for a key that holds arrays."""
    parts = [*map(_as_index, key if isinstance(key, tuple) else (key,))]
    others = [part for part in parts if not (part is Ellipsis or isinstance(part, slice))]
    if len(others) != 1 or not _is_mask(mask := others[0]) or not mask.ndim or np.ndim(values):
        _Selection(array, key).write(values)
        return
    # One value goes to every cell of a mask with no need to count them, so a program can do it.
    at = next(n for n, part in enumerate(parts) if part is mask)
    before, after = parts[:at], parts[at + 1 :]
    view = array[(*before, *[slice(None)] * mask.ndim, *after)]
    trailing = len(after) if Ellipsis in before else view.ndim - mask.ndim - len(before)
    if view.shape[view.ndim - trailing - mask.ndim : view.ndim - trailing] != mask.shape:
        raise IndexError(f"a mask of shape {mask.shape} does not fit an array of {array.shape}")
    value = empty(shared_architecture([view]).local, (), view.dtype)
    value[...] = values
    view[...] = xp.where(mask[(..., *[None] * trailing)], value, view)


def add_at(a: Array, indices: Any, b: Any) -> None:
    """Implement `np.add.at`."""
    _Selection(a, indices).write(b, add=True)


@implements("take")
def _take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Array:
    a, indices = as_arrays(a, indices)[0] if not isinstance(a, Array) else a, _as_index(indices)
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"the mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    indices = indices.astype(np.int64) if _is_mask(indices) else indices
    if mode != "raise":
        size = a.shape[axis]
        indices = indices % size if mode == "wrap" else np.clip(indices, 0, size - 1)
    return _Selection(a, along(axis, indices)).read()


@implements("take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Array:
    a = as_arrays(arr, indices)[0]
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if indices.ndim != a.ndim:
        raise ValueError("the indices and the array must have the same number of axes")
    key = [*np.indices(a.shape, sparse=True)]
    key[axis] = indices
    return _Selection(a, tuple(key)).read()
