"""Zeroing and copying memory, on several threads if there is much of it."""

from __future__ import annotations

import ctypes
import struct
from functools import lru_cache

from undertow.kernels.memory.places import Place

from .command_list import CommandList
from .loader import is_runtime_compiling

_WORTH_SHARING = 2**19


def zero(address: int, nbytes: int, threads: int | None) -> None:
    """Fill memory with zeros."""
    if nbytes < _WORTH_SHARING or threads == 1 or is_runtime_compiling():
        ctypes.memset(address, 0, nbytes)
    else:
        _commands(nbytes, threads, copies=False).run(struct.pack("q", address))


def copy(target: int, source: int, nbytes: int, threads: int | None) -> None:
    """Copy memory."""
    if nbytes < _WORTH_SHARING or threads == 1 or is_runtime_compiling():
        ctypes.memmove(target, source, nbytes)
    else:
        _commands(nbytes, threads, copies=True).run(struct.pack("2q", target, source))


@lru_cache(maxsize=256)
def _commands(nbytes: int, threads: int | None, copies: bool) -> CommandList:
    commands = CommandList(threads)
    if copies:
        commands.copy(Place(0), Place(1), nbytes)
    else:
        commands.zero(Place(0), nbytes)
    return commands
