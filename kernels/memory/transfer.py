"""Reaching memory from a back end that it may not be in, the host included."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import add, attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow.kernels.core.layout import Layout

from .backend import Backend
from .buffers import Buffer, Frozen, Source
from .storage import Window, bytes_at

_NOWHERE = 2**61
_address, _backend = attrgetter("address"), attrgetter("backend")


def addresses(sources: Sequence[Any], offsets: Sequence[int]) -> list[int]:
    return [*map(add, map(_address, sources), offsets)]


def are_in(backend: Backend, sources: Sequence[Source]) -> bool:
    return [*map(_backend, sources)].count(backend) == len(sources)


def visit(
    backend: Backend,
    sources: Sequence[Any],
    writes: Sequence[int],
    run: Callable[[list[Source]], None],
) -> None:
    """Call `run` with the sources in `backend`. Those that it writes move there, if they can."""
    guests: dict[Source, Buffer] = {}
    for buffer in {sources[n] for n in writes if sources[n].backend is not backend}:
        if buffer.borrowed:
            guests[buffer] = Buffer.copy_of(buffer, buffer.tag.nbytes)
        guests.get(buffer, buffer).move_to(backend)
    before = {buffer: _bytes(guest).copy() for buffer, guest in guests.items()}
    run([guests.get(source) or source.seen_from(backend) for source in sources])
    for buffer, guest in guests.items():
        # Only what has changed goes back, for the cells of two views may interleave.
        after, nbytes = _bytes(guest), guest.tag.nbytes
        with editing(buffer, 0, nbytes) as on_host:
            np.copyto(bytes_at(on_host.address, nbytes), after, where=after != before[buffer])


def _bytes(buffer: Buffer) -> NDArray[np.uint8]:
    on_host = buffer.seen_from(buffer.backend.host)
    return bytes_at(on_host.address, buffer.tag.nbytes, on_host.storage)


@contextmanager
def editing(buffer: Any, start: int, stop: int, *, replaces: bool = False) -> Iterator[Source]:
    """Some bytes of a buffer, for the host to write."""
    is_blank = replaces or buffer.pristine
    buffer.before_write(start, stop)
    if buffer.backend is (host := buffer.backend.host):
        yield buffer
        return
    if is_blank:
        copy = Frozen.blank(start, stop, host, zeroed=not replaces)
    else:
        copy = Frozen(buffer, start, stop).detach(host)
    yield copy
    buffer.backend.upload(buffer.address + start, copy.address + start, stop - start)


def view(source: Source, offset: int, layout: Layout, *, halo: bool) -> NDArray[Any]:
    """A NumPy view of the array whose index 0 lies `offset` bytes into `source`.

    It is good until the next launch that writes there. From a GPU it is a read-only copy.
    """
    is_copy = source.backend is not (host := source.backend.host)
    if is_copy:
        source = Frozen(source, offset + layout.start, offset + layout.stop).detach(host)
    interface = array_interface(source.address + offset, layout, halo=halo, read_only=is_copy)
    return np.asarray(Window(source.storage, interface))


def outline(offset: int, layout: Layout) -> NDArray[Any]:
    """The shape and strides of an array, for NumPy to slice. Its cells have no size to read."""
    interface = array_interface(_NOWHERE + offset, layout, halo=False) | {"typestr": "|V0"}
    return np.asarray(Window(None, interface))


def offset_of(part: NDArray[Any]) -> int:
    """Where a view of an `outline` starts. That of a copy is negative."""
    return part.ctypes.data - _NOWHERE


def array_interface(
    address: int, layout: Layout, *, halo: bool, read_only: bool = False
) -> dict[str, Any]:
    """For the array whose index 0 is at `address`."""
    return {
        "data": (address - layout.corner * halo, read_only),
        "shape": layout.padded_shape if halo else layout.shape,
        "strides": layout.byte_strides,
        "typestr": layout.dtype.str,
    }
