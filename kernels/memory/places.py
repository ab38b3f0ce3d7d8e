"""Relocatable addresses, which let one command list run on any buffers."""

from __future__ import annotations

from typing import NamedTuple

# Special entries: the address of the table itself, that of the run's scratch memory, and zero.
TABLE, WORKSPACE, ZERO = -1, -2, -3
_CACHE_LINE = 64


class Place(NamedTuple):
    """An address, given as an entry of the table that each run supplies, plus a byte offset."""

    entry: int
    offset: int = 0

    def plus(self, nbytes: int) -> Place:
        """Return the place that lies `nbytes` further on."""
        return Place(self.entry, self.offset + nbytes)


def numbers(*values: int) -> list[Place]:
    """Return places whose addresses are these numbers in every run."""
    return [Place(ZERO, value) for value in values]


class RegionAllocator:
    """An allocator that lays out regions in one block of memory, and reuses those freed."""

    def __init__(self, entry: int) -> None:
        self.nbytes = 0
        self._entry = entry
        self._sizes: dict[Place, int] = {}
        self._free: dict[int, list[Place]] = {}

    def take(self, nbytes: int) -> Place:
        """Allocate a region that starts on a cache line."""
        if self._free.get(nbytes):
            return self._free[nbytes].pop()
        place = Place(self._entry, self.nbytes)
        self._sizes[place] = nbytes
        self.nbytes += (nbytes // _CACHE_LINE + 1) * _CACHE_LINE
        return place

    def release(self, place: Place) -> None:
        """Free a region for a later request of the same size."""
        self._free.setdefault(self._sizes[place], []).append(place)
