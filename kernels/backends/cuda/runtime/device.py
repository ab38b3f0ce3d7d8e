"""One GPU's memory and stream, on which command lists and executables run."""

from __future__ import annotations

import ctypes
import math
import struct
import threading

from undertow.kernels.memory.storage import Pool, Storage

from . import driver, utility_kernels
from .faults import FaultRecord
from .modules import ModuleCache

_MAX_IDLE_BYTES = 2**30  # Any further idle memory goes back to CuPy's pool.


class Device:
    """The memory, the stream, the loaded kernels and the fault record of one GPU.

    All work is queued on one stream, so memory can be reused as soon as its last use has been
    queued. The `threads` arguments belong to the `Backend` protocol, and are ignored.
    """

    def __init__(self, device: int) -> None:
        self.device = device
        self.driver = driver.Driver(device)
        # Hold this to queue several operations with no other thread's work between them.
        self.lock = threading.RLock()
        self.modules = ModuleCache(self.driver)
        # Freeing idle blocks early would not lower the peak, because CuPy's pool keeps them.
        self._pool = Pool(lambda n, _: self.driver.allocate(max(n, 1)), _MAX_IDLE_BYTES, math.inf)
        self.faults = FaultRecord(self.driver, self.lock)

    def capacity(self) -> float:
        """Return the total memory in bytes."""
        return self.driver.capacity()

    def allocate(self, nbytes: int, zeroed: bool = False, threads: int | None = 1) -> Storage:
        """Return a block of memory from the pool."""
        storage = Storage(self._pool, nbytes)
        if zeroed and nbytes:
            self.driver.zero(storage.address, nbytes)
        return storage

    def copy(self, target: int, source: int, nbytes: int, threads: int | None = 1) -> None:
        """Queue a copy between two addresses on this GPU."""
        if nbytes:
            self.driver.copy(target, source, nbytes)

    def write(self, target: int, contents: bytes) -> None:
        """Queue a write of a few bytes, without making the host wait."""
        self.driver.launch(utility_kernels.write_bytes(self.modules, target, contents))

    def upload(self, target: int, source: int, nbytes: int) -> None:
        """Copy from the host's memory, which the caller may change as soon as this returns."""
        if nbytes > utility_kernels.MAX_INLINE_BYTES:
            self.driver.upload(target, source, nbytes)
        elif nbytes:
            self.write(target, ctypes.string_at(source, nbytes))

    def download(self, target: int, source: int, nbytes: int) -> None:
        """Raise any pending error, then copy to the host and wait for the copy."""
        self.raise_pending_errors()
        if nbytes:
            self.driver.download(target, source, nbytes)

    def read_word(self, source: int) -> int:
        """Return the 64-bit integer at an address on this GPU."""
        word = ctypes.c_int64()
        self.download(ctypes.addressof(word), source, struct.calcsize("q"))
        return word.value

    def raise_pending_errors(self) -> None:
        """Raise any error from earlier queued work. Wait only if some of it could fail."""
        self.faults.raise_any()

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any error from it."""
        self.driver.synchronize()
        self.raise_pending_errors()
