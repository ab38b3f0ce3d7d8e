"""The buffers that arrays view, and copy-on-write snapshots of them.

A gradient keeps the values that its adjoint will read by freezing part of a buffer. That copies
nothing until something is about to overwrite those bytes.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable
from typing import TypeAlias

from .backend import Backend
from .monitor import BufferOwner
from .storage import Storage

# A logical clock, which orders the creation of buffers and the writes to them.
logical_time = itertools.count(1).__next__


class BufferId:
    """The identity of a buffer, which does not keep its memory alive.

    A buffer that is made later has a larger `serial`.
    """

    __slots__ = ("__weakref__", "backend", "nbytes", "serial", "threads")

    def __init__(self, nbytes: int, backend: Backend, threads: int | None = 1) -> None:
        self.nbytes = nbytes
        self.backend = backend  # where the buffer last was
        self.threads = threads  # the cap on threads that zero or copy it, as in `CPU`
        self.serial = logical_time()


class Buffer:
    """A block of bytes in one back end. Whatever writes to it must call `before_write` first."""

    __slots__ = (
        "__weakref__",
        "_frozen",
        "_replica",
        "address",
        "backend",
        "borrowed",
        "claims",
        "is_unwritten",
        "owner",
        "readers",
        "storage",
        "tag",
        "version",
        "writable",
        "writer",
    )

    def __init__(
        self, storage: object, address: int, nbytes: int, backend: Backend, threads: int | None = 1
    ) -> None:
        self.storage, self.address, self.backend = storage, address, backend
        self._frozen: dict[tuple[int, int], weakref.ref[FrozenBuffer]] = {}
        self._replica: FrozenBuffer | None = None
        self.tag = BufferId(nbytes, backend, threads)  # its identity, which may outlive it
        self.version = 0  # the logical time of the last write
        self.is_unwritten = False  # never written, so it holds zeros or nothing that will be read
        self.borrowed = False  # NumPy or CuPy can write to it without `before_write`
        self.writable = True
        self.owner: BufferOwner | None = None
        self.claims = 0  # a bit for each of the owner's nested contexts that has claimed it
        # Functions that run the queued work which will read or write it. See `pending`.
        self.readers: set[Callable[[], object]] = set()
        self.writer: Callable[[], object] = bool

    @staticmethod
    def new(
        nbytes: int, backend: Backend, threads: int | None = 1, *, zeroed: bool = True
    ) -> Buffer:
        """Allocate a buffer. Unless it is `zeroed`, the caller must overwrite all of it."""
        storage = backend.allocate(nbytes, zeroed, threads)
        buffer = Buffer(storage, storage.address, nbytes, backend, threads)
        buffer.is_unwritten = True
        return buffer

    @staticmethod
    def zeros_like(tag: BufferId) -> Buffer:
        """Allocate a buffer of zeros with the size and back end of a tag."""
        return Buffer.new(tag.nbytes, tag.backend, tag.threads)

    @staticmethod
    def copy_of(source: Source, nbytes: int, threads: int | None = 1, start: int = 0) -> Buffer:
        """Return a new buffer with a copy of `nbytes` of the source, from byte `start`."""
        storage = _copy_bytes(source, start, nbytes, source.backend, threads)
        return Buffer(storage, storage.address, nbytes, source.backend, threads)

    @staticmethod
    def borrow(
        lender: object, address: int, nbytes: int, backend: Backend, *, writable: bool
    ) -> Buffer:
        """Wrap memory that belongs to `lender`, such as a NumPy array, without copying it."""
        buffer = Buffer(lender, address, nbytes, backend)
        buffer.borrowed, buffer.writable = True, writable
        return buffer

    def placeholder(self) -> Buffer:
        """Return a placeholder that has the same tag and holds no memory."""
        placeholder = Buffer(None, 0, 0, self.backend)
        placeholder.tag = self.tag
        return placeholder

    def freeze(self, start: int, stop: int) -> FrozenBuffer:
        """Return a snapshot of bytes `start:stop`, which later writes do not affect."""
        reference = self._frozen.get((start, stop))
        frozen = reference() if reference else None
        if frozen is None:
            frozen = FrozenBuffer(self, start, stop)
            self._frozen[start, stop] = weakref.ref(frozen)
        return frozen

    def before_write(self, start: int, stop: int, replaces: bool = False) -> None:
        """Prepare for a write to bytes `start:stop`, by copying any snapshots of them.

        `replaces` says that the write is sure to set all those bytes and reads none. If they are
        the whole buffer, the snapshots keep the old storage instead, and `address` changes.
        """
        for flush in tuple(self.readers) if self.readers else ():
            flush()
        self.version = logical_time()
        self.is_unwritten = False
        self._replica = None
        if not self._frozen:
            return
        if replaces and stop - start == self.tag.nbytes and not self.borrowed:
            if any(map(operator.call, self._frozen.values())):
                storage = self.storage = self.backend.allocate(stop - start)
                self.address = storage.address
            self._frozen.clear()
            return
        for span in [span for span in self._frozen if span[0] < stop and start < span[1]]:
            if frozen := self._frozen.pop(span)():
                frozen.detach(frozen.backend, self.tag.threads)

    def on_backend(self, backend: Backend) -> Source:
        """Return the contents for reading in a back end. A copy is cached until the next write."""
        if backend is self.backend:
            return self
        replica = self._replica
        if replica is None or replica.backend is not backend:
            replica = FrozenBuffer(self, 0, self.tag.nbytes).detach(backend)
            self._replica = None if self.borrowed else replica
        return replica

    def lend(self, backend: Backend) -> None:
        """Move to a back end permanently, so that another library may read and write the memory."""
        if not self.borrowed:
            self.move_to(backend)
            self.before_write(0, self.tag.nbytes)
            self.borrowed = True

    def move_to(self, backend: Backend) -> None:
        """Move the contents to another back end. Snapshots keep the old storage."""
        if backend is not self.backend:
            nbytes = self.tag.nbytes
            storage = (
                backend.allocate(nbytes, True)
                if self.is_unwritten
                else _copy_bytes(self, 0, nbytes, backend)
            )
            self.storage, self.address, self._replica = storage, storage.address, None
            self.backend = self.tag.backend = backend
            self._frozen.clear()


class FrozenBuffer:
    """A snapshot of bytes `start:stop` of a buffer.

    `address` is where byte 0 of the buffer would be, so the offsets of its arrays still apply.
    """

    __slots__ = ("__weakref__", "_replica", "address", "backend", "start", "stop", "storage")
    borrowed = False  # only this package can reach its memory

    def __init__(self, source: Source, start: int, stop: int) -> None:
        self.storage: object = source.storage
        self.address: int = source.address
        self.backend: Backend = source.backend
        self.start, self.stop = start, stop
        self._replica: FrozenBuffer | None = None

    @staticmethod
    def blank(start: int, stop: int, backend: Backend, *, zeroed: bool = False) -> FrozenBuffer:
        """Return new, writable memory that stands for bytes `start:stop` of a buffer."""
        blank = FrozenBuffer(Buffer.new(stop - start, backend, zeroed=zeroed), start, stop)
        blank.address -= start
        return blank

    def detach(self, backend: Backend, threads: int | None = 1) -> FrozenBuffer:
        """Copy the bytes to private storage in a back end, and return this snapshot."""
        copy = _copy_bytes(self, self.start, self.stop - self.start, backend, threads)
        self.storage, self.address, self.backend = copy, copy.address - self.start, backend
        return self

    def freeze(self, start: int, stop: int) -> FrozenBuffer:
        """Return this snapshot, which never changes."""
        return self

    def scratch_copy(self, backend: Backend, threads: int | None = 1) -> FrozenBuffer:
        """Return a copy that nothing else refers to, so that it may be written."""
        return FrozenBuffer(self, self.start, self.stop).detach(backend, threads)

    def on_backend(self, backend: Backend) -> FrozenBuffer:
        """Return the contents for reading in a back end, from a cached copy if need be."""
        if backend is self.backend:
            return self
        replica = self._replica
        if replica is None or replica.backend is not backend:
            replica = self._replica = self.scratch_copy(backend)
        return replica


#: Anything that a launch can read from.
Source: TypeAlias = Buffer | FrozenBuffer


def _copy_bytes(
    source: Source, start: int, nbytes: int, backend: Backend, threads: int | None = 1
) -> Storage:
    copy, address = backend.allocate(nbytes), source.address + start
    if backend is source.backend:
        backend.copy(copy.address, address, nbytes, threads)
    elif backend is backend.host:
        source.backend.download(copy.address, address, nbytes)
    elif source.backend is backend.host:
        backend.upload(copy.address, address, nbytes)
    else:
        on_host = _copy_bytes(source, start, nbytes, backend.host)
        backend.upload(copy.address, on_host.address, nbytes)
    return copy
