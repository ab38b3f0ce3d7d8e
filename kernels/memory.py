"""The memory behind arrays, and frozen views of it that are copied only when they must be."""

from __future__ import annotations

import itertools
import operator
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .backends.cpu import bulk
from .layout import Layout
from .storage import Storage

if TYPE_CHECKING:
    from .recorder import Owner

# Orders the making of buffers and the writes to them.
now = itertools.count(1).__next__


class Tag:
    """Names a buffer without keeping its memory alive. Later buffers have larger serials."""

    __slots__ = ("__weakref__", "nbytes", "serial", "threads")

    def __init__(self, nbytes: int, threads: int | None = 1) -> None:
        self.nbytes = nbytes
        self.threads = threads  # how many may zero or copy it, as in `CPU`
        self.serial = now()


class Buffer:
    """A run of bytes. Everything that writes to it calls `before_write` first."""

    __slots__ = (
        "__weakref__",
        "_frozen",
        "address",
        "borrowed",
        "owner",
        "pristine",
        "storage",
        "tag",
        "version",
        "writable",
    )

    def __init__(self, storage: object, address: int, nbytes: int, threads: int | None = 1) -> None:
        self.storage = storage
        self._frozen: dict[tuple[int, int], weakref.ref[Frozen]] = {}
        self.address = address
        self.tag = Tag(nbytes, threads)
        self.version = 0  # when it was last written
        self.pristine = False  # unwritten: it holds zeros, or nothing that will be read
        self.borrowed = False  # belongs to a NumPy array, so it can change unseen
        self.writable = True
        self.owner: Owner | None = None

    @staticmethod
    def new(nbytes: int, threads: int | None = 1, *, zeroed: bool = True) -> Buffer:
        """Unless it is `zeroed`, the caller must overwrite all of it."""
        storage = Storage(nbytes, zeroed)
        if zeroed and not storage.is_zeroed:
            bulk.zero(storage.address, nbytes, threads)
        buffer = Buffer(storage, storage.address, nbytes, threads)
        buffer.pristine = True
        return buffer

    @staticmethod
    def zeros_like(tag: Tag) -> Buffer:
        return Buffer.new(tag.nbytes, tag.threads)

    @staticmethod
    def copy_of(address: int, nbytes: int, threads: int | None = 1) -> Buffer:
        storage = Storage(nbytes)
        bulk.copy(storage.address, address, nbytes, threads)
        return Buffer(storage, storage.address, nbytes, threads)

    @staticmethod
    def borrow(lender: object, address: int, nbytes: int, *, writable: bool) -> Buffer:
        buffer = Buffer(lender, address, nbytes)
        buffer.borrowed, buffer.writable = True, writable
        return buffer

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
        if not self._frozen:
            return
        if replaces and stop - start == self.tag.nbytes and not self.borrowed:
            if any(map(operator.call, self._frozen.values())):
                storage = self.storage = Storage(stop - start)
                self.address = storage.address
            self._frozen.clear()
            return
        for span in [span for span in self._frozen if span[0] < stop and start < span[1]]:
            if frozen := self._frozen.pop(span)():
                frozen.detach(self.tag.threads)


class Frozen:
    """Part of a buffer as it once was. `address` stands for the buffer's own, for reading."""

    __slots__ = ("__weakref__", "address", "start", "stop", "storage")

    def __init__(self, source: Buffer | Frozen, start: int, stop: int) -> None:
        self.storage: object = source.storage
        self.address: int = source.address
        self.start, self.stop = start, stop

    @staticmethod
    def blank(start: int, stop: int) -> Frozen:
        """Memory to write in, that stands for those bytes of a buffer."""
        blank = Frozen(Buffer.new(stop - start, zeroed=False), start, stop)
        blank.address -= start
        return blank

    def detach(self, threads: int | None) -> None:
        """Move to a private copy."""
        copy = Storage(self.stop - self.start)
        bulk.copy(copy.address, self.address + self.start, copy.nbytes, threads)
        self.storage, self.address = copy, copy.address - self.start

    def freeze(self, start: int, stop: int) -> Frozen:
        return self

    def scratch_copy(self, threads: int | None) -> Frozen:
        """A copy that nothing else refers to, so that it may be written."""
        copy = Frozen(self, self.start, self.stop)
        copy.detach(threads)
        return copy


class _Window:
    """Presents raw memory to NumPy, and keeps its holder alive meanwhile."""

    def __init__(self, holder: object, interface: dict[str, Any]) -> None:
        self.holder = holder
        self.__array_interface__ = {"version": 3, **interface}


def bytes_at(address: int, nbytes: int) -> NDArray[np.uint8]:
    """A view of raw memory, which the caller keeps alive."""
    interface = {"data": (address, False), "shape": (nbytes,), "typestr": "|u1"}
    return np.asarray(_Window(None, interface))


def view(source: Buffer | Frozen, offset: int, layout: Layout, *, halo: bool) -> NDArray[Any]:
    """A NumPy view of the array whose index 0 lies `offset` bytes into `source`.

    It is good until the next launch that writes there.
    """
    strides = tuple(stride * layout.dtype.itemsize for stride in layout.strides)
    if halo:
        offset -= sum(h * stride for h, stride in zip(layout.halo, strides, strict=True))
    interface = {
        "data": (source.address + offset, False),
        "shape": layout.padded_shape if halo else layout.shape,
        "strides": strides,
        "typestr": layout.dtype.str,
    }
    return np.asarray(_Window(source.storage, interface))
