"""The host's memory and cores, as a back end."""

from __future__ import annotations

import ctypes

from undertow.kernels.memory.backend import Backend
from undertow.kernels.memory.storage import HOST_POOL, Storage

from . import bulk
from .command_list import CommandList
from .executable import Executable
from .limits import available_memory


class Host:
    """The back end of the CPU. `memory.backend.Backend` describes its methods."""

    device: int | None = None

    @property
    def host(self) -> Backend:
        """The host's back end, which is this one."""
        return self

    def capacity(self) -> float:
        """Return the memory that the process may use, in bytes."""
        return available_memory()

    def allocate(self, nbytes: int, zeroed: bool = False, threads: int | None = 1) -> Storage:
        """Return a block of memory from the pool."""
        storage = Storage(HOST_POOL, nbytes, zeroed)
        if zeroed and not storage.is_fresh:
            bulk.zero(storage.address, nbytes, threads)
        return storage

    def copy(self, target: int, source: int, nbytes: int, threads: int | None) -> None:
        """Copy between two addresses."""
        bulk.copy(target, source, nbytes, threads)

    def upload(self, target: int, source: int, nbytes: int) -> None:
        """Copy between two addresses, on one thread."""
        ctypes.memmove(target, source, nbytes)

    download = upload

    def synchronize(self) -> None:
        """Do nothing, since a launch has finished when it returns."""

    raise_pending_errors = synchronize

    def command_list(self, threads: int | None) -> CommandList:
        """Return an empty command list."""
        return CommandList(threads)

    executable = staticmethod(Executable)


HOST: Backend = Host()
