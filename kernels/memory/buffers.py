"""The memory behind arrays, and frozen views of it that are copied only when they must be."""

from __future__ import annotations

import itertools
import operator
import weakref
from typing import TYPE_CHECKING, TypeAlias

from .backend import Backend
from .storage import Storage

if TYPE_CHECKING:
    from undertow.kernels.runtime.recorder import Owner

# Orders the making of buffers and the writes to them.
now = itertools.count(1).__next__


class Tag:
    """Names a buffer without keeping its memory alive. Later buffers have larger serials."""

    __slots__ = ("__weakref__", "backend", "nbytes", "serial", "threads")

    def __init__(self, nbytes: int, backend: Backend, threads: int | None = 1) -> None:
        self.nbytes = nbytes
        self.backend = backend  # where the buffer last was
        self.threads = threads  # how many may zero or copy it, as in `CPU`
        self.serial = now()


class Buffer:
    """A run of bytes. Everything that writes to it calls `before_write` first."""

    __slots__ = (
        "__weakref__",
        "_frozen",
        "_replica",
        "address",
        "backend",
        "borrowed",
        "owner",
        "pristine",
        "storage",
        "tag",
        "version",
        "writable",
    )

    def __init__(
        self, storage: object, address: int, nbytes: int, backend: Backend, threads: int | None = 1
    ) -> None:
        self.storage, self.address, self.backend = storage, address, backend
        self._frozen: dict[tuple[int, int], weakref.ref[Frozen]] = {}
        self._replica: Frozen | None = None
        self.tag = Tag(nbytes, backend, threads)
        self.version = 0  # when it was last written
        self.pristine = False  # unwritten: it holds zeros, or nothing that will be read
        self.borrowed = False  # NumPy or CuPy can reach it, so it can change unseen
        self.writable = True
        self.owner: Owner | None = None

    @staticmethod
    def new(
        nbytes: int, backend: Backend, threads: int | None = 1, *, zeroed: bool = True
    ) -> Buffer:
        """Unless it is `zeroed`, the caller must overwrite all of it."""
        storage = backend.allocate(nbytes, zeroed, threads)
        buffer = Buffer(storage, storage.address, nbytes, backend, threads)
        buffer.pristine = True
        return buffer

    @staticmethod
    def zeros_like(tag: Tag) -> Buffer:
        return Buffer.new(tag.nbytes, tag.backend, tag.threads)

    @staticmethod
    def copy_of(source: Source, nbytes: int, threads: int | None = 1, start: int = 0) -> Buffer:
        storage = _copied(source, start, nbytes, source.backend, threads)
        return Buffer(storage, storage.address, nbytes, source.backend, threads)

    @staticmethod
    def borrow(
        lender: object, address: int, nbytes: int, backend: Backend, *, writable: bool
    ) -> Buffer:
        buffer = Buffer(lender, address, nbytes, backend)
        buffer.borrowed, buffer.writable = True, writable
        return buffer

    def nameplate(self) -> Buffer:
        """A stand-in with the same tag, that holds no memory."""
        plate = Buffer(None, 0, 0, self.backend)
        plate.tag = self.tag
        return plate

    def freeze(self, start: int, stop: int) -> Frozen:
        """The present contents of bytes `start:stop`, safe from later writes."""
        reference = self._frozen.get((start, stop))
        frozen = reference() if reference else None
        if frozen is None:
            frozen = Frozen(self, start, stop)
            self._frozen[start, stop] = weakref.ref(frozen)
        return frozen

    def before_write(self, start: int, stop: int, replaces: bool = False) -> None:
        """The write `replaces` the bytes if it is sure to set them all, having read none.

        Then frozen views may be left the old storage, and `address` changes.
        """
        self.version = now()
        self.pristine = False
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

    def seen_from(self, backend: Backend) -> Source:
        """The contents, for reading. A copy is kept until the next write."""
        if backend is self.backend:
            return self
        replica = self._replica
        if replica is None or replica.backend is not backend:
            replica = Frozen(self, 0, self.tag.nbytes).detach(backend)
            self._replica = None if self.borrowed else replica
        return replica

    def lend(self, backend: Backend) -> None:
        """Settle in a back end for good, where another library may read and write it."""
        if not self.borrowed:
            self.move_to(backend)
            self.before_write(0, self.tag.nbytes)
            self.borrowed = True

    def move_to(self, backend: Backend) -> None:
        """Frozen views are left the old storage."""
        if backend is not self.backend:
            nbytes = self.tag.nbytes
            storage = (
                backend.allocate(nbytes, True)
                if self.pristine
                else _copied(self, 0, nbytes, backend)
            )
            self.storage, self.address, self._replica = storage, storage.address, None
            self.backend = self.tag.backend = backend
            self._frozen.clear()


class Frozen:
    """Part of a buffer as it once was. `address` stands for the buffer's own, for reading."""

    __slots__ = ("__weakref__", "_replica", "address", "backend", "start", "stop", "storage")

    def __init__(self, source: Source, start: int, stop: int) -> None:
        self.storage: object = source.storage
        self.address: int = source.address
        self.backend: Backend = source.backend
        self.start, self.stop = start, stop
        self._replica: Frozen | None = None

    @staticmethod
    def blank(start: int, stop: int, backend: Backend, *, zeroed: bool = False) -> Frozen:
        """Memory to write in, that stands for those bytes of a buffer."""
        blank = Frozen(Buffer.new(stop - start, backend, zeroed=zeroed), start, stop)
        blank.address -= start
        return blank

    def detach(self, backend: Backend, threads: int | None = 1) -> Frozen:
        """Move to a private copy."""
        copy = _copied(self, self.start, self.stop - self.start, backend, threads)
        self.storage, self.address, self.backend = copy, copy.address - self.start, backend
        return self

    def freeze(self, start: int, stop: int) -> Frozen:
        return self

    def scratch_copy(self, backend: Backend, threads: int | None = 1) -> Frozen:
        """A copy that nothing else refers to, so that it may be written."""
        return Frozen(self, self.start, self.stop).detach(backend, threads)

    def seen_from(self, backend: Backend) -> Frozen:
        if backend is self.backend:
            return self
        replica = self._replica
        if replica is None or replica.backend is not backend:
            replica = self._replica = self.scratch_copy(backend)
        return replica


Source: TypeAlias = Buffer | Frozen


def _copied(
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
        on_host = _copied(source, start, nbytes, backend.host)
        backend.upload(copy.address, on_host.address, nbytes)
    return copy
