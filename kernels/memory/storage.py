"""Raw memory, recycled: a fresh page costs more than a time step spends on it."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable
from tracemalloc import is_tracing
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Block: TypeAlias = tuple[Any, int]  # what keeps the memory alive, and its address

_LINE, _PAGE = 64, 4096
# Large arrays that all began at one place in a page would fight over the same cache sets.
_places_in_page = itertools.cycle([n * 7 * _LINE % _PAGE for n in range(_PAGE // _LINE)])


class Pool:
    """The blocks that wait, by size. Any thread may add one at any time, so there is no lock.

    `new_block(nbytes, zeroed)` makes one.
    """

    def __init__(self, new_block: Callable[[int, bool], Block], most_idle: float) -> None:
        self.blocks: defaultdict[int, list[Block]] = defaultdict(list)
        self.idle, self.most_idle = 0, most_idle
        self.held = 0  # in all blocks, idle or not
        self._new_block, self._peak = new_block, 0

    def grow(self, nbytes: int, zeroed: bool) -> Block:
        # Idle memory may not raise the peak by more than a tenth.
        peak = max(self._peak, self.held - self.idle + nbytes)
        self._shrink_to(1.1 * peak - nbytes)
        try:
            block = self._new_block(nbytes, zeroed)
        except MemoryError:
            self._shrink_to(0)
            block = self._new_block(nbytes, zeroed)
        self._peak = peak
        self.held += nbytes
        return block

    def _shrink_to(self, nbytes: float) -> None:
        for size in list(self.blocks) if self.held > nbytes else ():
            with contextlib.suppress(IndexError):
                while self.held > nbytes:
                    self.blocks[size].pop()
                    self.idle -= size
                    self.held -= size
                return
            self.blocks.pop(size, None)


class Storage:
    """`nbytes` at `address`. When it is dropped, they wait for the next request of that size."""

    __slots__ = ("_block", "_pool", "address", "is_fresh", "nbytes")

    def __init__(self, pool: Pool, nbytes: int, zeroed_if_fresh: bool = False) -> None:
        self._pool, self.nbytes = pool, nbytes
        self._block: Block | None = None
        try:
            # A memory profiler should see every allocation.
            block = pool.blocks[-1 if is_tracing() else nbytes].pop()
        except IndexError:
            block = pool.grow(nbytes, zeroed_if_fresh)
            self.is_fresh = True
        else:
            pool.idle -= nbytes
            self.is_fresh = False
        self._block, self.address = block, block[1]

    # The default holds what it needs, because it may run when the module is gone.
    def __del__(self, is_tracing: Any = is_tracing) -> None:
        if self._block is None:
            return
        pool = self._pool
        if pool.idle + self.nbytes > pool.most_idle or is_tracing():
            pool.held -= self.nbytes
        else:
            pool.idle += self.nbytes
            pool.blocks[self.nbytes].append(self._block)


def _new_host_block(nbytes: int, zeroed: bool) -> Block:
    period, place = (_PAGE, next(_places_in_page)) if nbytes > 4 * _PAGE else (_LINE, 0)
    memory = (np.zeros if zeroed else np.empty)(nbytes + period, np.uint8)
    start = memory.ctypes.data
    return memory, start + (place - start) % period


HOST_POOL = Pool(_new_host_block, most_idle=2**30)


class Window:
    """Presents raw memory to NumPy, and keeps its holder alive meanwhile."""

    def __init__(self, holder: object, interface: dict[str, Any]) -> None:
        self.holder = holder
        self.__array_interface__ = {"version": 3, **interface}


def bytes_at(address: int, nbytes: int, holder: object = None) -> NDArray[np.uint8]:
    """A view of the host's raw memory, which the `holder` or the caller keeps alive."""
    interface = {"data": (address, False), "shape": (nbytes,), "typestr": "|u1"}
    return np.asarray(Window(holder, interface))
