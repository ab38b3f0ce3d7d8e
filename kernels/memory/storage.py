"""A pool that recycles blocks of memory.

Touching a fresh page costs more than a time step spends computing on it, so a block that is freed
is kept for the next request of the same size.
"""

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

_CACHE_LINE, _PAGE = 64, 4096
# Large arrays start at different offsets in a page, or they would compete for the same cache sets.
_page_offsets = itertools.cycle([n * 7 * _CACHE_LINE % _PAGE for n in range(_PAGE // _CACHE_LINE)])


class Pool:
    """The idle blocks of one back end, by size.

    `new_block(nbytes, zeroed)` allocates a block, and at most `max_idle` bytes are kept. They may
    raise the peak by the fraction `slack`. There is no lock, because a finaliser on any thread may
    return a block at any time.
    """

    def __init__(
        self, new_block: Callable[[int, bool], Block], max_idle: float, slack: float
    ) -> None:
        self.blocks: defaultdict[int, list[Block]] = defaultdict(list)
        self.idle, self.max_idle = 0, max_idle
        self.held = 0  # the bytes in all blocks, idle or not
        self._new_block, self._slack, self._peak = new_block, slack, 0

    def grow(self, nbytes: int, zeroed: bool) -> Block:
        """Allocate a new block, first freeing idle ones if they would raise the peak."""
        peak = max(self._peak, self.held - self.idle + nbytes)
        self._shrink_to((1 + self._slack) * max(peak, 1) - nbytes)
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
    """A block of `nbytes` at `address`, which returns to its pool when it is dropped."""

    __slots__ = ("_block", "_pool", "address", "is_fresh", "nbytes")

    def __init__(self, pool: Pool, nbytes: int, zeroed_if_fresh: bool = False) -> None:
        self._pool, self.nbytes = pool, nbytes
        self._block: Block | None = None
        try:
            # Under tracemalloc the pool is bypassed, so that the profile shows every allocation.
            block = pool.blocks[-1 if is_tracing() else nbytes].pop()
        except IndexError:
            block = pool.grow(nbytes, zeroed_if_fresh)
            self.is_fresh = True
        else:
            pool.idle -= nbytes
            self.is_fresh = False
        self._block, self.address = block, block[1]

    # `is_tracing` is bound as a default, because at exit this may run after the module is gone.
    def __del__(self, is_tracing: Any = is_tracing) -> None:
        if self._block is None:
            return
        pool = self._pool
        if pool.idle + self.nbytes > pool.max_idle or is_tracing():
            pool.held -= self.nbytes
        else:
            pool.idle += self.nbytes
            pool.blocks[self.nbytes].append(self._block)


def _new_host_block(nbytes: int, zeroed: bool) -> Block:
    period, place = (_PAGE, next(_page_offsets)) if nbytes > 4 * _PAGE else (_CACHE_LINE, 0)
    memory = (np.zeros if zeroed else np.empty)(nbytes + period, np.uint8)
    start = memory.ctypes.data
    return memory, start + (place - start) % period


HOST_POOL = Pool(_new_host_block, max_idle=2**30, slack=0.1)


class ArrayInterface:
    """An adapter that presents raw memory to NumPy, and keeps the memory's holder alive."""

    def __init__(self, holder: object, interface: dict[str, Any]) -> None:
        self.holder = holder
        self.__array_interface__ = {"version": 3, **interface}


def bytes_at(address: int, nbytes: int, holder: object = None) -> NDArray[np.uint8]:
    """Return a NumPy view of raw host memory, which `holder` or the caller keeps alive."""
    interface = {"data": (address, False), "shape": (nbytes,), "typestr": "|u1"}
    return np.asarray(ArrayInterface(holder, interface))
