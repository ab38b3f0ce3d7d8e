"""The CUDA implementation of the `Backend` protocol, of which there is one for each GPU."""

from __future__ import annotations

import threading
from typing import Any

from undertow.kernels.backends.cpu.runtime.backend import HOST
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.passes.staging import Staging

from .command_list import CommandList
from .device import Device
from .executable import Executable
from .messages import Messenger


class GPU(Device):
    """The back end for one GPU: a `Device` that also makes command lists and executables."""

    def __init__(self, device: int) -> None:
        super().__init__(device)
        self.host = HOST
        self.messenger = Messenger(self)

    def command_list(self, threads: int | None = None) -> CommandList:
        """Return an empty command list."""
        return CommandList(self)

    def executable(self, indices: Indices, staging: Staging | None) -> Executable:
        """Return the executable for a kernel. A GPU does not use `staging`."""
        return Executable(self, indices)


_gpus_lock = threading.Lock()
_gpus: dict[int, GPU] = {}


def gpu(device: Any) -> GPU:
    """Return the back end for the GPU with this number, which is opened on first use."""
    if (found := _gpus.get(device)) is None:
        with _gpus_lock:
            found = _gpus[device] = _gpus.get(device) or GPU(int(device))
    return found
