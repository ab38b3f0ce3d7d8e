"""The host's memory and cores, as a back end."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from ...storage import HOST_POOL, Storage, Window
from ..interface import Backend, InPlace
from . import bulk
from .executable import Executable
from .script import Script

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


class Host:
    device: int | None = None

    def capacity(self) -> float:
        limits = [math.inf]
        with contextlib.suppress(AttributeError, ValueError):  # Windows has no `sysconf`
            limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        for file in _CONTAINER_LIMITS:
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(Path(file).read_text()))
        return min(limits)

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
            function(np.asarray(Window(None, interface)), fft)

    def synchronize(self) -> None:
        """A launch has finished when it returns."""

    settle = synchronize

    def script(self, threads: int | None) -> Script:
        return Script(threads)

    executable = staticmethod(Executable)


HOST: Backend = Host()
