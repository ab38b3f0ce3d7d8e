"""Addresses in a script. Each is an entry of a table plus an offset, so it serves any buffers."""

from __future__ import annotations

from typing import NamedTuple

# Besides the entries of the table, a place can start from these.
TABLE, WORKSPACE = -1, -2
_LINE = 64


class Place(NamedTuple):
    entry: int
    offset: int = 0

    def plus(self, nbytes: int) -> Place:
        return Place(self.entry, self.offset + nbytes)


class Regions:
    """Lays out regions of one block of memory, reusing those that are given back."""

    def __init__(self, entry: int) -> None:
        self.nbytes = 0
        self._entry = entry
        self._sizes: dict[Place, int] = {}
        self._free: dict[int, list[Place]] = {}

    def take(self, nbytes: int) -> Place:
        if self._free.get(nbytes):
            return self._free[nbytes].pop()
        place = Place(self._entry, self.nbytes)
        self._sizes[place] = nbytes
        self.nbytes += (nbytes // _LINE + 1) * _LINE
        return place

    def give_back(self, place: Place) -> None:
        self._free.setdefault(self._sizes[place], []).append(place)
