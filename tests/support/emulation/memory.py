"""Device memory, which is host memory under an address that would crash the host."""

import bisect

import numpy as np

MARK = 52  # the bit at which an address holds its GPU's number, plus one, as in cuda.h
LARGE = 2**28


def device_of(address):
    """The GPU that an address is on, or -1 for the host."""
    return (address >> MARK) - 1


def unmarked(address):
    return address % 2**MARK


class Allocations:
    def __init__(self):
        self._starts, self._blocks = [], {}

    def add(self, nbytes, device=-1):
        # Pages are made as they are touched. Narrow atomics work on whole words.
        block = np.zeros(-(-nbytes // 4) * 4, np.uint8)
        address = block.ctypes.data + ((device + 1) << MARK)
        self._blocks[address] = block
        bisect.insort(self._starts, address)
        return address

    def remove(self, address):
        """Returns what keeps the memory alive."""
        self._starts.remove(address)
        return self._blocks.pop(address)

    def contain(self, address, nbytes=1):
        if not (after := bisect.bisect(self._starts, address)):
            return False
        start = self._starts[after - 1]
        return address + nbytes <= start + self._blocks[start].size
