"""`Array`: memory on an architecture, with a halo."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.layout import Layout, layout_of
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.memory.transfer import editing, offset_of, outline, view

from .borrowed import borrowed
from .exports import Exports
from .sharding import refusal, require_whole_maps

if TYPE_CHECKING:
    from .architectures import Architecture


@cache
def host_operations() -> Any:
    """Host operations are launches, and launches need this class first."""
    from undertow.kernels.ops import elementwise

    return elementwise


class Array(Exports, NDArrayOperatorsMixin):
    """Made by `arch.array` and `arch.zeros`. In a kernel, indices `-halo .. n+halo-1` are valid.

    On the host it behaves like a NumPy array of its interior. Slices are views; assignment,
    arithmetic, ufuncs, `copy`, `sum` and `mean` are launches, so they differentiate.
    """

    # Stands for a Python or NumPy scalar, which `+=` replaces and does not change.
    _is_scalar = False

    def __init__(self, arch: Architecture, buffer: Buffer, offset: int, layout: Layout) -> None:
        self.arch = arch
        self.buffer = buffer
        self.offset = offset  # bytes from the start of the buffer to index 0
        self.layout = layout

    @staticmethod
    def allocate(arch: Architecture, layout: Layout, *, zeroed: bool = True) -> Array:
        """Unless it is `zeroed`, the caller must overwrite every cell."""
        buffer = Buffer.new(layout.stop - layout.start, arch.backend, arch.threads, zeroed=zeroed)
        return Array(arch, buffer, -layout.start, layout)

    @staticmethod
    def scalar(arch: Architecture, number: Any) -> Array:
        """A number as a 0-d array. A Python number keeps yielding to the precision of arrays."""
        layout = layout_of(np.asarray(number).dtype, (), (), weak=type(number) in (float, int))
        array = Array.allocate(arch, layout).untracked_fill(number)
        array._is_scalar = True
        return array

    @staticmethod
    def borrow(values: Any) -> Array:
        """The memory of a NumPy or CuPy array, with no copy."""
        buffer, layout = borrowed(values)
        arch = host_operations().architecture_of(buffer.backend)
        return Array(arch, buffer, -layout.start, layout)

    def untracked_fill(self, values: Any, *, halo: bool = False, add: bool = False) -> Self:
        """Set or `add` to the contents, for the machinery's own use: nothing records it."""
        buffer, layout = self.buffer, self.layout
        if isinstance(values, Array):
            if buffer.backend is values.buffer.backend is not HOST:
                target, source = self._plain(halo=halo), values._plain(halo=halo)
                host_operations().fill_untracked(target, source, add)
                return self
            values = values.untracked_view(halo=halo)
        is_whole = (halo or not any(layout.halo)) and layout is layout.packed
        with editing(buffer, *self.span, replaces=is_whole and not add) as on_host:
            cells = view(on_host, self.offset, layout, halo=halo)
            if add:
                with np.errstate(all="ignore"):
                    cells += values
            else:
                cells[...] = values
        return self

    def on(self, buffer: Buffer, offset: int) -> Self:
        """The same class, shape and halo, in other memory."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), buffer=buffer, offset=offset)
        return twin

    def blank(self) -> Self:
        """The same class, shape and halo, for the caller to overwrite."""
        layout, buffer = self.layout.packed, self.buffer
        nbytes = layout.stop - layout.start
        memory = Buffer.new(nbytes, buffer.backend, self.arch.threads, zeroed=False)
        twin = self.on(memory, -layout.start)
        twin.layout = layout
        return twin

    @property
    def span(self) -> tuple[int, int]:
        """The bytes of the buffer that the array and its halo lie in."""
        return self.offset + self.layout.start, self.offset + self.layout.stop

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of the interior."""
        return self.layout.shape

    @property
    def halo(self) -> tuple[int, ...]:
        return self.layout.halo

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.layout.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_share(self) -> bool:
        """Whether other ranks have the rest of its last two axes."""
        return self.arch.local is not self.arch and bool(self.shape)

    @property
    def local(self) -> Array:
        """The same cells, as an array of this rank alone."""
        return Array(self.arch.local, self.buffer, self.offset, self.layout)

    def with_halo(self) -> Array:
        """A view of the interior and the halo."""
        return self._plain(halo=True)

    @property
    def outline(self) -> NDArray[Any]:
        """A NumPy array that has this one's shape and strides, and no contents."""
        return outline(self.offset, self.layout)

    def view_of(self, part: NDArray[Any]) -> Array:
        """The `Array` for a view of `outline`."""
        strides = tuple(stride // self.dtype.itemsize for stride in part.strides)
        layout = layout_of(self.dtype, part.shape, (0,) * part.ndim, strides, self.layout.kind.weak)
        return Array(self.arch, self.buffer, offset_of(part) if part.size else 0, layout)

    def _slice(self, key: Any) -> Array:
        if key is Ellipsis:
            return self._plain(halo=False)
        parts = key if isinstance(key, tuple) else (key,)
        parts = tuple(operator.index(p) if _is_one_integer(p) else p for p in parts)
        for part in parts:
            basic = part is None or part is Ellipsis or isinstance(part, slice | int | np.integer)
            if not basic or isinstance(part, bool):
                raise ArgumentError(
                    "on the host an Array takes only integers and slices as indices; "
                    "select with `np.where` or a product with a mask, or gather in a kernel"
                )
        if self.is_share:
            require_whole_maps(parts, self.ndim)
        # With an ellipsis NumPy gives a view even of one cell.
        return self.view_of(self.outline[parts if Ellipsis in parts else (*parts, ...)])

    def __getitem__(self, key: Any) -> Array:
        part = self._slice(key)
        if part.ndim or key is Ellipsis:
            return part
        cell = part.copy()  # as in NumPy, one cell is a value and not a view
        cell._is_scalar = True
        return cell

    def __setitem__(self, key: Any, values: Any) -> None:
        host_operations().assign(self._slice(key), values)

    @property
    def T(self) -> Array:
        return self.transpose()

    def transpose(self, *axes: Any) -> Array:
        if self.is_share:
            raise refusal("a transpose")
        return self.view_of(self.outline.transpose(*axes))

    def ravel(self) -> Array:
        return self.reshape(-1)

    def reshape(self, *shape: Any) -> Array:
        """A view where the layout allows one; a copy where strides or a halo are in the way."""
        if self.is_share:
            raise refusal("a new shape")
        if offset_of(reshaped := self.outline.reshape(*shape)) != self.offset and self.size:
            return self._arch.array(self).reshape(*shape)
        return self.view_of(reshaped)

    def copy(self) -> Self:
        """A copy with the same halo, whose contents are copied too."""
        twin = self.blank()
        host_operations().assign(twin._plain(halo=True), self._plain(halo=True))
        return twin

    def _plain(self, *, halo: bool) -> Array:
        """A view with no halo: of the interior, or of the interior and the `halo`."""
        old = self.layout
        shape = old.padded_shape if halo else old.shape
        layout = layout_of(old.dtype, shape, (0,) * len(shape), old.strides, old.kind.weak)
        return Array(self.arch, self.buffer, self.offset - old.corner * halo, layout)

    @property
    def _arch(self) -> Architecture:
        """Where host operations on it run."""
        arch: Architecture = host_operations().preferred([self], self.arch)
        return arch

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def astype(self, dtype: Any) -> Array:
        converted = self._arch.zeros(self.shape, dtype)
        converted[...] = self
        return converted

    def sum(self, axis: Any = None, keepdims: bool = False) -> Array:
        """The sum over the interior, made in the same order for any number of threads."""
        total: Array = host_operations().total(self, axis, keepdims)
        total._is_scalar = not total.ndim
        return total

    def mean(self, axis: Any = None, keepdims: bool = False) -> Array:
        total = self.sum(axis, keepdims)
        count = self.size // (total.size or 1)
        is_across_ranks = self.is_share and not total.is_share
        mean: Array = total / (int(self.arch.ranks.sum(count)) if is_across_ranks else count)
        return mean

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        if method != "__call__" or options or not host_operations().supports(ufunc):
            return self._in_numpy(getattr(ufunc, method), inputs, options, out)
        if out is inputs[0] and getattr(out, "_is_scalar", False):
            out = None
        result = host_operations().elementwise(ufunc, inputs, self.arch, out)
        if out is None and isinstance(result, Array):
            result._is_scalar = not result.ndim
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.where, np.clip) and sum(a is not None for a in args) == len(args) == 3:
            return host_operations().elementwise(function, args, self.arch, options.get("out"))
        if function in (np.copy, np.ravel, np.reshape, np.transpose) and not options:
            return getattr(self, function.__name__)(*args[1:])
        if function in (np.sum, np.mean) and options.keys() <= {"axis", "keepdims"}:
            return getattr(self, function.__name__)(*args[1:], **options)
        if function in (np.shape, np.ndim, np.size, np.zeros_like, np.ones_like):
            return function(np.broadcast_to(self.dtype.type(0), self.shape), *args[1:], **options)
        return self._in_numpy(function, args, options, options.pop("out", None))

    def _in_numpy(self, function: Any, args: Any, options: dict[str, Any], out: Any) -> Any:
        """What has no launch works on read-only copies, so that it cannot pretend to write."""

        def plain(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(plain, value))
            if isinstance(value, Array):
                value = value._export(f"`np.{function.__name__}`")
                value.flags.writeable = False
            return value

        options |= {} if out is None else {"out": out}
        return function(*plain(args), **{name: plain(value) for name, value in options.items()})

    def __eq__(self, other: Any) -> Any:
        return np.equal(self, other) if host_operations().is_operand(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return np.not_equal(self, other) if host_operations().is_operand(other) else NotImplemented

    def __len__(self) -> int:
        return len(self.outline)

    def __iter__(self) -> Iterator[Array]:
        return (self[n] for n in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self._export("formatting").item(), spec) if spec else repr(self)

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


def _is_one_integer(value: Any) -> bool:
    return isinstance(value, Array) and not value.ndim and value.dtype.kind in "iu"


def _unpickle(cls: type[Array], cells: NDArray[Any], shape: Any, halo: Any, weak: bool) -> Array:
    array = object.__new__(cls)
    layout = layout_of(cells.dtype, shape, halo, weak=weak)
    vars(array).update(vars(Array.allocate(host_operations().architecture_of(HOST), layout)))
    return array.untracked_fill(cells, halo=True)
