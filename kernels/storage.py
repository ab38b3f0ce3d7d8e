"""Raw memory, recycled: touching a fresh page costs more than a time step spends on it."""

from __future__ import annotations

import ctypes
import itertools
import tracemalloc
from typing import Any, ClassVar

import numpy as np

_LINE, _PAGE = 64, 4096
# Large arrays that all began at one place in a page would fight over the same cache sets.
_places_in_page = itertools.cycle([n * 7 * _LINE % _PAGE for n in range(_PAGE // _LINE)])


class Storage:
    """`nbytes` at `address`. When it is dropped, they wait for the next request of that size."""

    __slots__ = ("_block", "address", "nbytes")

    _most_idle = 2**30
    _idle: ClassVar[dict[int, list[tuple[Any, int]]]] = {}
    _bytes: ClassVar[dict[str, int]] = {"idle": 0, "held": 0, "peak": 0}

    def __init__(self, nbytes: int, *, zeroed: bool = False) -> None:
        self.nbytes = nbytes
        try:
            # A memory profiler should see every allocation.
            self._block = self._idle[-1 if tracemalloc.is_tracing() else nbytes].pop()
        except LookupError:
            self._block = self._allocate(nbytes, zeroed)
        else:
            self._bytes["idle"] -= nbytes
            if zeroed:
                ctypes.memset(self._block[1], 0, nbytes)
        self.address = self._block[1]

    @classmethod
    def _allocate(cls, nbytes: int, zeroed: bool) -> tuple[Any, int]:
        cls._make_room(nbytes)
        period, place = (_PAGE, next(_places_in_page)) if nbytes > 4 * _PAGE else (_LINE, 0)
        memory = (np.zeros if zeroed else np.empty)(nbytes + period, np.uint8)
        cls._bytes["held"] += nbytes
        start = memory.ctypes.data
        return memory, start + (place - start) % period

    @classmethod
    def _make_room(cls, nbytes: int) -> None:
        """Idle memory may not raise the peak by more than a tenth."""
        count = cls._bytes
        count["peak"] = max(count["peak"], count["held"] - count["idle"] + nbytes)
        for size, blocks in list(cls._idle.items()):
            while count["held"] + nbytes > 1.1 * count["peak"]:
                try:
                    blocks.pop()
                except IndexError:
                    cls._idle.pop(size, None)
                    break
                count["idle"] -= size
                count["held"] -= size
            else:
                return

    def __del__(self, is_tracing: Any = tracemalloc.is_tracing) -> None:
        # This runs in any thread at any time, even at exit, so it uses no lock and no global.
        count, nbytes = self._bytes, self.nbytes
        if not hasattr(self, "_block"):
            return
        if count["idle"] + nbytes > self._most_idle or is_tracing():
            count["held"] -= nbytes
        else:
            count["idle"] += nbytes
            self._idle.setdefault(nbytes, []).append(self._block)
