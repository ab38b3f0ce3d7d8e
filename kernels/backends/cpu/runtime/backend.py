"""The host's memory and cores, as a back end."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from undertow.kernels.memory.backend import Backend, InPlace
from undertow.kernels.memory.storage import HOST_POOL, ArrayInterface, Storage

from . import bulk
from .command_list import CommandList
from .executable import Executable
from .limits import available_memory


class Host:
    device: int | None = None

    @property
    def host(self) -> Backend:
        return self

    def capacity(self) -> float:
        return available_memory()

    def allocate(self, nbytes: int, zeroed: bool = False, threads: int | None = 1) -> Storage:
        storage = Storage(HOST_POOL, nbytes, zeroed)
        if zeroed and not storage.is_fresh:
            bulk.zero(storage.address, nbytes, threads)
        return storage

    def copy(self, target: int, source: int, nbytes: int, threads: int | None) -> None:
        bulk.copy(target, source, nbytes, threads)

    def upload(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(target, source, nbytes)

    download = upload

    def apply(self, function: InPlace, interface: dict[str, Any]) -> None:
        from scipy import fft

        with np.errstate(all="ignore"):
            function(np.asarray(ArrayInterface(None, interface)), fft)

    def synchronize(self) -> None:
        """A launch has finished when it returns."""

    raise_pending_errors = synchronize

    def command_list(self, threads: int | None) -> CommandList:
        return CommandList(threads)

    executable = staticmethod(Executable)


HOST: Backend = Host()
