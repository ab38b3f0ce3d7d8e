"""A GPU's memory and queue, as a back end."""

from __future__ import annotations

import ctypes
import struct
import threading
from types import SimpleNamespace
from typing import Any

from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.passes.staging import Staging
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.memory.backend import InPlace
from undertow.kernels.memory.storage import Pool, Storage

from . import driver, utility_kernels
from .command_list import CommandList
from .executable import Executable
from .faults import Faults
from .modules import Modules

_MOST_IDLE = 2**30  # the rest waits in CuPy's pool
_DEFAULT_STREAMS = (1, 2)  # the legacy one, and that of each thread


class GPU:
    """It has one queue, so memory can be handed on as soon as its last use has been queued."""

    def __init__(self, device: int) -> None:
        self.device, self.host = device, HOST
        self.driver = driver.Driver(device)
        self.lock = threading.RLock()  # for work that another thread's must not come between
        self.modules = Modules(self.driver)
        self._pool = Pool(lambda nbytes, _: self.driver.allocate(max(nbytes, 1)), _MOST_IDLE)
        self.faults = Faults(self.driver, self.allocate(Faults.NBYTES, zeroed=True), self.lock)

    def capacity(self) -> float:
        return self.driver.capacity()

    def allocate(self, nbytes: int, zeroed: bool = False, threads: int | None = 1) -> Storage:
        storage = Storage(self._pool, nbytes)
        if zeroed and nbytes:
            self.driver.zero(storage.address, nbytes)
        return storage

    def copy(self, target: int, source: int, nbytes: int, threads: int | None = 1) -> None:
        if nbytes:
            self.driver.copy(target, source, nbytes)

    def write(self, target: int, contents: bytes) -> None:
        """Queue a write of a few bytes."""
        self.driver.launch(utility_kernels.writes(self.modules, target, contents))

    def upload(self, target: int, source: int, nbytes: int) -> None:
        if nbytes > utility_kernels.CARRIED_BYTES:
            self.driver.upload(target, source, nbytes)
        elif nbytes:
            self.write(target, ctypes.string_at(source, nbytes))

    def download(self, target: int, source: int, nbytes: int) -> None:
        self.raise_pending_errors()
        if nbytes:
            self.driver.download(target, source, nbytes)

    def apply(self, function: InPlace, interface: dict[str, Any]) -> None:
        lender = SimpleNamespace(__cuda_array_interface__=interface | {"version": 3})
        self.driver.apply(function, lender)

    def read_word(self, source: int) -> int:
        word = ctypes.c_int64()
        self.download(ctypes.addressof(word), source, struct.calcsize("q"))
        return word.value

    def raise_pending_errors(self) -> None:
        self.faults.raise_any()

    def synchronize(self) -> None:
        self.driver.synchronize()
        self.raise_pending_errors()

    def require_order_with(self, stream: int | None) -> None:
        """For the stream that the CUDA array interface names."""
        if stream and stream not in _DEFAULT_STREAMS and not self.driver.is_ordered_with(stream):
            raise ArgumentError(
                "CuPy's current stream is non-blocking, so this launch could overlap its work on "
                "the arrays; synchronize that stream and launch outside it, or use a blocking one"
            )

    def command_list(self, threads: int | None = None) -> CommandList:
        return CommandList(self)

    def executable(self, indices: Indices, staging: Staging | None) -> Executable:
        return Executable(self, indices)


_opening = threading.Lock()
_open: dict[int, GPU] = {}


def gpu(device: Any) -> GPU:
    if (found := _open.get(device)) is None:
        with _opening:
            found = _open[device] = _open.get(device) or GPU(int(device))
    return found
