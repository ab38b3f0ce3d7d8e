"""Raw memory, recycled: touching a fresh page costs more than a time step spends on it."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from tracemalloc import is_tracing
from typing import Any

import numpy as np

_MOST_IDLE = 2**30
_LINE, _PAGE = 64, 4096
# Large arrays that all began at one place in a page would fight over the same cache sets.
_places_in_page = itertools.cycle([n * 7 * _LINE % _PAGE for n in range(_PAGE // _LINE)])


class _Idle:
    """The blocks that wait, by size. Any thread may add one at any time, so there is no lock."""

    def __init__(self) -> None:
        self.blocks: defaultdict[int, list[tuple[Any, int]]] = defaultdict(list)
        self.nbytes = 0
        self.held = 0  # in all blocks, idle or not
        self._peak = 0

    def new_block(self, nbytes: int, zeroed: bool) -> tuple[Any, int]:
        self._make_room(nbytes)
        period, place = (_PAGE, next(_places_in_page)) if nbytes > 4 * _PAGE else (_LINE, 0)
        memory = (np.zeros if zeroed else np.empty)(nbytes + period, np.uint8)
        self.held += nbytes
        start = memory.ctypes.data
        return memory, start + (place - start) % period

    def _make_room(self, nbytes: int) -> None:
        """Idle memory may not raise the peak by more than a tenth."""
        self._peak = max(self._peak, self.held - self.nbytes + nbytes)
        for size in list(self.blocks) if self.held + nbytes > 1.1 * self._peak else ():
            with contextlib.suppress(IndexError):
                while self.held + nbytes > 1.1 * self._peak:
                    self.blocks[size].pop()
                    self.nbytes -= size
                    self.held -= size
                return
            self.blocks.pop(size, None)


_idle = _Idle()


class Storage:
    """`nbytes` at `address`. When it is dropped, they wait for the next request of that size."""

    __slots__ = ("_block", "address", "is_zeroed", "nbytes")

    def __init__(self, nbytes: int, prefer_zeros: bool = False) -> None:
        """Fresh pages are zeros for nothing, so it says whether it `is_zeroed`."""
        self.nbytes = nbytes
        self._block: tuple[Any, int] | None = None
        try:
            # A memory profiler should see every allocation.
            block = _idle.blocks[-1 if is_tracing() else nbytes].pop()
        except IndexError:
            block = _idle.new_block(nbytes, prefer_zeros)
            self.is_zeroed = prefer_zeros
        else:
            _idle.nbytes -= nbytes
            self.is_zeroed = False
        self._block, self.address = block, block[1]

    # The defaults hold what it needs, because it may run when the module is gone.
    def __del__(
        self, idle: _Idle = _idle, most: int = _MOST_IDLE, is_tracing: Any = is_tracing
    ) -> None:
        if self._block is None:
            return
        if idle.nbytes + self.nbytes > most or is_tracing():
            idle.held -= self.nbytes
        else:
            idle.nbytes += self.nbytes
            idle.blocks[self.nbytes].append(self._block)
