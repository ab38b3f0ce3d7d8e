"""`Array`, and the base class of the architectures that allocate it.

The two share a module because each refers to the other: an architecture makes arrays, and an array
knows its architecture.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.core.errors import ArgumentError, KernelError
from undertow.kernels.core.layout import Layout, layout_of
from undertow.kernels.core.ranges import as_integers
from undertow.kernels.core.ranks import SINGLE_PROCESS, Ranks
from undertow.kernels.core.types import Axes, ShapeLike
from undertow.kernels.memory.backend import Backend
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.transfer import host_write_access, numpy_view, offset_of, outline

from .exports import Exports
from .external import CuPyArray
from .methods import NumPyMethods
from .sharding import check_slice, unsupported_error

_ZERO_WHOLE_BELOW = 2**20  # bytes; a larger array has only its halo zeroed


class Operations(Protocol):
    """The operations on an `Array` that launch kernels.

    A launch takes arrays, so this module cannot import the code that launches. `kernels.ops`
    implements these methods instead, and installs them as `Array._operations`.
    """

    def architecture_for(self, array: Array) -> Architecture:
        """Return the architecture on which operations on this array run."""

    def assign(self, target: Array, values: Any, arch: Architecture | None = None) -> None:
        """Set `target[...] = values`, with NumPy's broadcasting."""

    def fill_untracked(self, target: Array, source: Array, add: bool) -> None:
        """Copy or add one GPU array to another of the same shape, unseen by any recorder."""

    def sum(self, terms: Array, axis: Axes, keepdims: bool, /) -> Array:
        """Return the sum of the interior over some axes."""

    def gather(self, array: Array, key: Any) -> Array:
        """Return `array[key]`, for a key that holds arrays."""

    def scatter(self, array: Array, key: Any, values: Any) -> None:
        """Set `array[key] = values`, for a key that holds arrays."""

    def is_operand(self, value: object) -> bool:
        """Return whether arithmetic with an `Array` accepts this value."""

    def array_ufunc(
        self, array: Array, ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]
    ) -> Any:
        """Implement NumPy's `__array_ufunc__` protocol."""

    def array_function(
        self, array: Array, function: Any, args: Any, options: dict[str, Any]
    ) -> Any:
        """Implement NumPy's `__array_function__` protocol."""


class Architecture:
    """A place where arrays live and kernels run: the base of `CPU`, `CUDA` and `Distributed`.

    Use it in annotations and with `isinstance`. To run anything, make one of its subclasses.
    """

    threads: int | None = None

    @property
    def backend(self) -> Backend:
        """The back end that holds the memory and runs the kernels. It is internal."""
        raise NotImplementedError

    @property
    def local(self) -> Architecture:
        """The architecture of this process alone: the `CPU` or `CUDA` inside a `Distributed`."""
        return self

    @property
    def ranks(self) -> Ranks:
        """The processes that share the problem, with this one's `rank` and their `count`."""
        return SINGLE_PROCESS

    def capacity(self) -> float:
        """Return the memory that this process may use.

        Returns
        -------
        float
            The limit in bytes, including what is already in use.
        """
        return self.backend.capacity()

    def sum_over_ranks(self, part: Array) -> Array:
        """Add up an array of which each rank holds one term. The sum is differentiable.

        Parameters
        ----------
        part : Array
            This rank's term. It has the same shape on every rank.

        Returns
        -------
        Array
            The sum, on every rank. With one process it is `part` itself.
        """
        return part

    def zeros(self, shape: ShapeLike, dtype: DTypeLike = np.float64, halo: ShapeLike = 0) -> Array:
        """Allocate an array of zeros.

        Parameters
        ----------
        shape : int or tuple of int
            The size of the interior, in array order.
        dtype : dtype, default float64
            float64, float32, bool, or an integer type other than uint64.
        halo : int or tuple of int, default 0
            The number of extra cells on both sides of every axis, or of each axis.

        Returns
        -------
        Array
            The new array, whose halo is zero too.
        """
        return Array.allocate(self, _checked_layout(shape, dtype, halo))

    def array(self, values: Any, halo: ShapeLike = 0) -> Array:
        """Copy values into a new array. A copy of an active array is differentiable.

        Parameters
        ----------
        values : array_like, Array or CuPy array
            The interior, which gives the shape and the dtype. A masked value is refused.
        halo : int or tuple of int, default 0
            The number of extra cells on both sides of every axis, or of each axis.

        Returns
        -------
        Array
            The new array, with zeros in its halo.
        """
        if type(values) is float:
            return Array.scalar(self, values)
        if isinstance(values, Array | CuPyArray):
            copy = self._allocate_with_halo(values, halo)
            Array._operations.assign(copy[...], values, self)
            return copy
        if np.ma.is_masked(values):
            raise ArgumentError("an Array has no mask; say what goes there with `.filled(value)`")
        values = np.asarray(values)
        return self._allocate_with_halo(values, halo).untracked_fill(values)

    def _allocate_with_halo(self, values: Any, halo: ShapeLike) -> Array:
        """Allocate an array for `values`, whose halo is zero and whose interior may be unset."""
        layout = _checked_layout(values.shape, values.dtype, halo)
        is_zeroed = layout.stop - layout.start < _ZERO_WHOLE_BELOW or self.backend is not HOST
        array = Array.allocate(self, layout, zeroed=is_zeroed)
        for axis, width in enumerate(() if is_zeroed else layout.halo):
            cells = np.moveaxis(array.untracked_view(halo=True), axis, 0)
            cells[:width] = cells[len(cells) - width :] = 0
        return array

    def synchronize(self) -> None:
        """Wait until earlier launches have finished, and raise any error from them.

        This matters on a GPU, for timing. On the CPU a launch has finished when it returns.
        """
        self.backend.synchronize()


class Array(Exports, NumPyMethods, NDArrayOperatorsMixin):
    """An array with a halo, in the memory of an architecture.

    Make one with `arch.array` or `arch.zeros`, not with this constructor. In a kernel, the indices
    from `-halo` to `n + halo - 1` are valid, and a negative index never wraps around.

    On the host it behaves like a NumPy array of its interior. Slices are views. Assignment,
    arithmetic, indexing, reductions, products and most other everyday NumPy functions launch
    kernels, so they are differentiable. The rest work on a copy, and are refused while a gradient
    is being taken through the array.

    Parameters
    ----------
    arch : Architecture
        Where the array lives.
    buffer : Buffer
        The memory that it views.
    offset : int
        The number of bytes from the start of the buffer to index 0.
    layout : Layout
        Its dtype, shape, halo and strides.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> a = CPU().array([1.0, 2.0, 3.0], halo=1)
    >>> a.shape, a.halo
    ((3,), (1,))
    >>> a.to_numpy(halo=True)
    array([0., 1., 2., 3., 0.])
    >>> float((2 * a).sum())
    12.0
    """

    _operations: ClassVar[Operations]
    # True if it stands for a Python or NumPy scalar, for which `+=` makes a new value.
    _is_scalar = False

    def __init__(self, arch: Architecture, buffer: Buffer, offset: int, layout: Layout) -> None:
        self.arch = arch
        self.buffer = buffer
        self.offset = offset  # bytes from the start of the buffer to index 0
        self.layout = layout

    @staticmethod
    def allocate(arch: Architecture, layout: Layout, *, zeroed: bool = True) -> Array:
        """Allocate an array. Unless it is `zeroed`, the caller must overwrite every cell."""
        buffer = Buffer.new(layout.stop - layout.start, arch.backend, arch.threads, zeroed=zeroed)
        return Array(arch, buffer, -layout.start, layout)

    @staticmethod
    def scalar(arch: Architecture, number: Any) -> Array:
        """Return a number as a 0-d array. A Python number is weakly typed, as in NumPy 2."""
        layout = layout_of(np.asarray(number).dtype, (), (), weak=type(number) in (float, int))
        array = Array.allocate(arch, layout).untracked_fill(number)
        array._is_scalar = True
        return array

    def untracked_fill(self, values: Any, *, halo: bool = False, add: bool = False) -> Self:
        """Set or `add` to the contents without telling any recorder. It is for internal use."""
        buffer, layout = self.buffer, self.layout
        if isinstance(values, Array):
            if buffer.backend is values.buffer.backend is not HOST:
                target, source = (
                    self._view_without_halo(halo=halo),
                    values._view_without_halo(halo=halo),
                )
                self._operations.fill_untracked(target, source, add)
                return self
            values = values.untracked_view(halo=halo)
        is_whole = (halo or not any(layout.halo)) and layout is layout.packed
        with host_write_access(buffer, *self.span, replaces=is_whole and not add) as on_host:
            cells = numpy_view(on_host, self.offset, layout, halo=halo)
            if add:
                with np.errstate(all="ignore"):
                    cells += values
            else:
                cells[...] = values
        return self

    def with_buffer(self, buffer: Buffer, offset: int) -> Self:
        """Return an array of the same class and layout that views other memory."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), buffer=buffer, offset=offset)
        return clone

    def blank(self) -> Self:
        """Return an uninitialised array of the same class, shape and halo."""
        layout, buffer = self.layout.packed, self.buffer
        nbytes = layout.stop - layout.start
        memory = Buffer.new(nbytes, buffer.backend, self.arch.threads, zeroed=False)
        clone = self.with_buffer(memory, -layout.start)
        clone.layout = layout
        return clone

    @property
    def span(self) -> tuple[int, int]:
        """The start and the end, in bytes, of the array and its halo within the buffer."""
        return self.offset + self.layout.start, self.offset + self.layout.stop

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of the interior along each axis."""
        return self.layout.shape

    @property
    def halo(self) -> tuple[int, ...]:
        """The width of the halo along each axis."""
        return self.layout.halo

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the elements."""
        return self.layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of cells in the interior."""
        return math.prod(self.shape)

    @property
    def is_sharded(self) -> bool:
        """Whether it is this rank's tile of an array whose last two axes are distributed."""
        return self.arch.local is not self.arch and bool(self.shape)

    @property
    def local(self) -> Array:
        """A view of this rank's tile as an ordinary array, which can be sliced along any axis."""
        return Array(self.arch.local, self.buffer, self.offset, self.layout)

    def with_halo(self) -> Array:
        """Return a view whose interior covers this array's interior and halo.

        Returns
        -------
        Array
            A view with no halo, whose index 0 is the first corner of this array's halo.
        """
        return self._view_without_halo(halo=True)

    @property
    def outline(self) -> NDArray[Any]:
        """A NumPy array with this one's shape and strides and no contents, for slicing."""
        return outline(self.offset, self.layout)

    def view_of(self, part: NDArray[Any]) -> Array:
        """Return the view of this array that corresponds to a view of `outline`."""
        strides = tuple(stride // self.dtype.itemsize for stride in part.strides)
        layout = layout_of(self.dtype, part.shape, (0,) * part.ndim, strides, self.layout.kind.weak)
        return Array(self.arch, self.buffer, offset_of(part) if part.size else 0, layout)

    def _slice(self, key: Any) -> Array | None:
        """Return the view that a key selects, or None if it holds arrays and so needs a copy."""
        if key is Ellipsis:
            return self._view_without_halo(halo=False)
        parts = key if isinstance(key, tuple) else (key,)
        if not all(map(_is_basic, parts)):
            return None
        try:
            parts = tuple(operator.index(p) if isinstance(p, Array) else p for p in parts)
        except KernelError:  # a program cannot read the index, so a kernel must
            return None
        if self.is_sharded:
            check_slice(parts, self.ndim)
        # With an ellipsis NumPy gives a view even of one cell.
        return self.view_of(self.outline[parts if Ellipsis in parts else (*parts, ...)])

    def __getitem__(self, key: Any) -> Array:
        if (part := self._slice(key)) is None:
            return self._operations.gather(self, key)
        if part.ndim or key is Ellipsis or (type(key) is tuple and any(p is Ellipsis for p in key)):
            return part
        cell = part.copy()  # as in NumPy, one cell is a value and not a view
        cell._is_scalar = True
        return cell

    def __setitem__(self, key: Any, values: Any) -> None:
        if (part := self._slice(key)) is None:
            self._operations.scatter(self, key, values)
        else:
            self._operations.assign(part, values)

    @property
    def T(self) -> Array:
        """A view with the axes reversed, and without a halo."""
        return self.transpose()

    def transpose(self, *axes: Any) -> Array:
        """Return a view with the axes permuted.

        Parameters
        ----------
        *axes : int or tuple of int
            The new order of the axes, as in NumPy. By default they are reversed.

        Returns
        -------
        Array
            A view of the interior, without a halo.
        """
        if self.is_sharded:
            raise unsupported_error("a transpose")
        return self.view_of(self.outline.transpose(*axes))

    def reshape(self, *shape: Any, order: str = "C") -> Array:
        """Return the interior with another shape.

        Parameters
        ----------
        *shape : int or tuple of int
            The new shape, as in NumPy. One size may be -1.
        order : {"C", "F"}, default "C"
            Whether the last index or the first varies fastest.

        Returns
        -------
        Array
            A view where the strides and the halo allow one, and otherwise a copy.
        """
        if self.is_sharded:
            raise unsupported_error("a new shape")
        reshaped = self.outline.reshape(*shape)
        if order == "F":
            return self.T.reshape(reshaped.shape[::-1]).T
        if order != "C":
            raise ArgumentError(f'the order must be "C" or "F", not {order!r}')
        if offset_of(reshaped) != self.offset and self.size:
            return self._arch.array(self).reshape(*shape)
        return self.view_of(reshaped)

    def copy(self) -> Self:
        """Return a differentiable copy.

        Returns
        -------
        Array
            An array of the same class, with the same interior and halo.
        """
        clone = self.blank()
        self._operations.assign(
            clone._view_without_halo(halo=True), self._view_without_halo(halo=True)
        )
        return clone

    def _view_without_halo(self, *, halo: bool) -> Array:
        """Return a view that has no halo of its own, of the interior and perhaps the `halo`."""
        old = self.layout
        shape = old.padded_shape if halo else old.shape
        layout = layout_of(old.dtype, shape, (0,) * len(shape), old.strides, old.kind.weak)
        return Array(self.arch, self.buffer, self.offset - old.corner * halo, layout)

    @property
    def _arch(self) -> Architecture:
        return self._operations.architecture_for(self)

    @property
    def _backend(self) -> Backend:
        return self._arch.backend

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """Return a differentiable copy of the interior with another dtype.

        Parameters
        ----------
        dtype : dtype
            The type of the new elements.
        copy : bool, default True
            If False, return this array itself if it already has that dtype.

        Returns
        -------
        Array
            The copy, without a halo.
        """
        if not copy and self.dtype == dtype:
            return self
        converted = self._arch.zeros(self.shape, dtype)
        converted[...] = self
        return converted

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return self._operations.array_ufunc(self, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self._operations.array_function(self, function, args, options)

    def __eq__(self, other: Any) -> Any:
        return np.equal(self, other) if self._operations.is_operand(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return np.not_equal(self, other) if self._operations.is_operand(other) else NotImplemented

    def __len__(self) -> int:
        return len(self.outline)

    def __iter__(self) -> Iterator[Array]:
        return (self[n] for n in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self._export("formatting").item(), spec) if spec else str(self)

    def __str__(self) -> str:
        is_number = self._is_scalar and self.buffer.owner is None
        return str(self.untracked_view()) if is_number else repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {k: v for k, v in vars(self).items() if k not in ("buffer", "offset", "layout")}
        cells = self._export("pickling", halo=True)
        return _unpickle, (type(self), cells, self.shape, self.halo, self.layout.kind.weak), state

    def __repr__(self) -> str:
        name, halo = type(self).__name__, f", halo={self.halo}" if any(self.halo) else ""
        if self.buffer.owner is not None:
            return f"{name}(active, shape={self.shape}, dtype={self.dtype}{halo})"
        cells = np.array2string(self.untracked_view(), prefix=f"{name}(")
        return f"{name}({cells}, {self.dtype}{halo})"


def _checked_layout(shape: ShapeLike, dtype: DTypeLike, halo: ShapeLike) -> Layout:
    shape, widths = as_integers(shape, "a shape"), as_integers(halo, "halo")
    if type(halo) is int or not np.ndim(halo):
        widths *= len(shape)
    if len(widths) != len(shape) or min((*shape, *widths), default=0) < 0:
        raise ArgumentError(
            f"shape {shape} and halo {halo} must have one entry for each axis, none negative"
        )
    return layout_of(np.dtype(dtype).newbyteorder("="), shape, widths)


def _is_basic(part: Any) -> bool:
    """Return whether one part of a key selects a view."""
    if isinstance(part, Array):
        return not part.ndim and part.dtype.kind in "iu"
    is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
    return is_integer or part is None or part is Ellipsis or isinstance(part, slice)


def _unpickle(cls: type[Array], cells: NDArray[Any], shape: Any, halo: Any, weak: bool) -> Array:
    array = object.__new__(cls)
    layout = layout_of(cells.dtype, shape, halo, weak=weak)
    # The pickled state, which is applied afterwards, holds the architecture.
    buffer = Buffer.new(layout.stop - layout.start, HOST, None)
    vars(array).update(arch=None, buffer=buffer, offset=-layout.start, layout=layout)
    return array.untracked_fill(cells, halo=True)
