"""Transfers between back ends, and NumPy views of memory wherever it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import add, attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.kernels.core.layout import Layout

from .backend import Backend
from .buffers import Buffer, FrozenBuffer, Source
from .storage import ArrayInterface, bytes_at

_FAKE_ADDRESS = 2**61
_address, _backend = attrgetter("address"), attrgetter("backend")


def addresses(sources: Sequence[Any], offsets: Sequence[int]) -> list[int]:
    """Return the address of each source plus its offset."""
    return [*map(add, map(_address, sources), offsets)]


def all_in_backend(backend: Backend, sources: Sequence[Source]) -> bool:
    """Return whether all the sources are in this back end."""
    return [*map(_backend, sources)].count(backend) == len(sources)


def run_with_transfers(
    backend: Backend,
    sources: Sequence[Any],
    writes: Sequence[int],
    run: Callable[[list[Source]], None],
) -> None:
    """Call `run` with the sources transferred to a back end.

    `writes` are the positions of those that it writes, which move there. Borrowed memory cannot
    move, so it is copied there and back.
    """
    copies: dict[Source, Buffer] = {}
    for buffer in {sources[n] for n in writes if sources[n].backend is not backend}:
        if buffer.borrowed:
            copies[buffer] = Buffer.copy_of(buffer, buffer.tag.nbytes)
        copies.get(buffer, buffer).move_to(backend)
    before = {buffer: _bytes(copy).copy() for buffer, copy in copies.items()}
    run([copies.get(source) or source.on_backend(backend) for source in sources])
    for buffer, copy in copies.items():
        # Only changed bytes are copied back, because the cells of two views may interleave.
        after, nbytes = _bytes(copy), copy.tag.nbytes
        with host_write_access(buffer, 0, nbytes) as on_host:
            np.copyto(bytes_at(on_host.address, nbytes), after, where=after != before[buffer])


def _bytes(buffer: Buffer) -> NDArray[np.uint8]:
    on_host = buffer.on_backend(buffer.backend.host)
    return bytes_at(on_host.address, buffer.tag.nbytes, on_host.storage)


@contextmanager
def host_write_access(
    buffer: Any, start: int, stop: int, *, replaces: bool = False
) -> Iterator[Source]:
    """Yield host memory through which to write bytes `start:stop` of a buffer.

    For a GPU it is a copy that is uploaded afterwards. `replaces` says that the old bytes are not
    needed.
    """
    is_blank = replaces or buffer.is_unwritten
    buffer.before_write(start, stop)
    if buffer.backend is (host := buffer.backend.host):
        yield buffer
        return
    if is_blank:
        copy = FrozenBuffer.blank(start, stop, host, zeroed=not replaces)
    else:
        copy = FrozenBuffer(buffer, start, stop).detach(host)
    yield copy
    buffer.backend.upload(buffer.address + start, copy.address + start, stop - start)


def numpy_view(source: Source, offset: int, layout: Layout, *, halo: bool) -> NDArray[Any]:
    """Return a NumPy view of the array whose index 0 lies `offset` bytes into `source`.

    The view is valid until the next launch that writes there. For a GPU it is a read-only copy.
    """
    is_copy = source.backend is not (host := source.backend.host)
    if is_copy:
        source = FrozenBuffer(source, offset + layout.start, offset + layout.stop).detach(host)
    interface = array_interface(source.address + offset, layout, halo=halo, read_only=is_copy)
    return np.asarray(ArrayInterface(source.storage, interface))


def outline(offset: int, layout: Layout) -> NDArray[Any]:
    """Return a NumPy array with an array's shape and strides, but with items of zero size.

    Slicing it lets NumPy work out the shape, strides and offset of a view without touching memory.
    """
    interface = array_interface(_FAKE_ADDRESS + offset, layout, halo=False) | {"typestr": "|V0"}
    return np.asarray(ArrayInterface(None, interface))


def offset_of(part: NDArray[Any]) -> int:
    """Return the byte offset of a view of an `outline`. The result is negative for a copy."""
    return part.ctypes.data - _FAKE_ADDRESS


def array_interface(
    address: int, layout: Layout, *, halo: bool, read_only: bool = False
) -> dict[str, Any]:
    """Return NumPy's array interface for the array whose index 0 is at `address`."""
    return {
        "data": (address - layout.corner * halo, read_only),
        "shape": layout.padded_shape if halo else layout.shape,
        "strides": layout.byte_strides,
        "typestr": layout.dtype.str,
    }
