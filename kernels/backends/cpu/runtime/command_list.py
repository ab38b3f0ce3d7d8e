"""A list of kernel calls that compiled code runs, with no Python between them."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from undertow.kernels.backends.common.checks import NO_FAULT
from undertow.kernels.backends.cpu.codegen.tiling import MOST_TILES
from undertow.kernels.memory.places import TABLE, WORKSPACE, Place, RegionAllocator
from undertow.kernels.memory.storage import HOST_POOL, Storage

from .compile import address_of, callable_at
from .threads import SHARING_TILES, Pool

_BYTES_PER_TILE = 2**17
_PAUSED = -2  # in place of a fault's code


class Command(NamedTuple):
    """A call of `kernel(words, tile)` for each tile. The words are `places`, then `literals`."""

    kernel: int
    places: Sequence[Place]
    literals: bytes
    tiles: int = 1
    colours: int = 1
    threads: int | None = None
    explain: Callable[[int], Exception] | None = None  # the error for a fault's code


_HEADER = """\
from numba import cfunc, int64, types
from undertow.kernels.backends.cpu.codegen.primitives import pointer_to
"""
# Its one argument, for ctypes charges by the argument, is four words and then the table. It pauses
# whenever the clock's second changes, because only Python can act on a signal such as Ctrl-C.
_DRIVER = f"""{SHARING_TILES}
@cfunc(int64(int64), error_model="numpy")
def run(given):
    code, workspace, board, first = at(at(given)[0]), at(given)[1], at(given)[2], at(given)[3]
    commands, address, clock, table = code[0], reallocate(0, 8 * code[1]), code[2], given + 32
    words, entries, here, fault = at(address), at(table), 3, {NO_FAULT}
    cores, second = borrow_threads(board), call(clock, (0,))
    for command in range(first):
        here += 6 + code[here + 4] + code[here + 5]
    for command in range(first, commands):
        if command > first and call(clock, (0,)) != second:
            fault = {_PAUSED} * commands + command
            break
        kernel, tiles, colours = code[here], code[here + 1], code[here + 2]
        threads = min(code[here + 3] or cores, cores, tiles // colours)
        places, length = code[here + 4], code[here + 5]
        here += 6
        for n in range(length):
            words[n] = code[here + n]
        for n in range(places):
            entry = code[here + length + n]
            words[n] += entries[entry] if entry >= 0 else table if entry == {TABLE} else workspace
        here += length + places
        for colour in range(colours):
            if threads > 1:
                job = kernel, address, colour, colours, tiles // colours
                fault = min(fault, share_tiles(board, job, threads))
            else:
                for tile in range(colour, tiles, colours):
                    fault = min(fault, call(kernel, (address, tile)))
        if fault != {NO_FAULT}:
            fault = fault * commands + command
            break
    if cores:
        return_threads(board)
    release(address)
    return fault
"""
_CHORES = f"""{_HEADER}
at_target, at_source = pointer_to("uint8", "target"), pointer_to("uint8", "source")

@cfunc(int64(types.CPointer(int64), int64))
def run(words, tile):
    copies, nbytes, tiles = words[2], words[3], words[4]
    start, stop = nbytes * tile // tiles, nbytes * (tile + 1) // tiles
    target, source = at_target(words[0] + start), at_source(words[1] + start)
    if copies:
        for n in range(stop - start):
            target[n] = source[n]
    else:
        for n in range(stop - start):
            target[n] = 0
    return {NO_FAULT}
"""
_SUM_OF_PARTS = f"""{_HEADER}
at_target, at_parts = pointer_to("{{0}}", "target"), pointer_to("{{0}}", "parts")

@cfunc(int64(types.CPointer(int64), int64))
def run(words, tile):
    target, parts, cells, count = at_target(words[0]), at_parts(words[1]), words[2], words[3]
    for part in range(1, count):
        for n in range(cells):
            parts[n] += parts[part * cells + n]
    for n in range(cells):
        if parts[n] != 0:
            target[n] += parts[n]
    return {NO_FAULT}
"""


_address_of = cache(address_of)


@cache
def _address_of_clock() -> int:
    """That of C's `time`, which counts seconds and takes nanoseconds to call."""
    function = ctypes.cdll.msvcrt._time64 if sys.platform == "win32" else ctypes.CDLL(None).time
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def _driver() -> Callable[..., int]:
    return callable_at(_address_of(_DRIVER))


_pack_header = struct.Struct("4q").pack


class CommandList:
    def __init__(self, threads: int | None) -> None:
        self.commands: list[Command] = []
        self.workspace = RegionAllocator(WORKSPACE)  # lasts for one run
        self.has_run = False
        self._threads = threads  # for zeroing and copying

    def zero(self, target: Place, nbytes: int) -> None:
        self._chore(target, target, False, nbytes)

    def copy(self, target: Place, source: Place, nbytes: int) -> None:
        self._chore(target, source, True, nbytes)

    def _chore(self, target: Place, source: Place, copies: bool, nbytes: int) -> None:
        tiles = min(MOST_TILES, 1 << (nbytes // (2 * _BYTES_PER_TILE)).bit_length())
        literals = struct.pack("3q", copies, nbytes, tiles)
        self.commands.append(
            Command(_address_of(_CHORES), (target, source), literals, tiles, 1, self._threads)
        )

    def add_up(self, target: Place, parts: Place, dtype: str, cells: int, count: int) -> None:
        """Add `count` consecutive arrays to `target`, in order."""
        kernel = _address_of(_SUM_OF_PARTS.format(dtype))
        self.commands.append(Command(kernel, (target, parts), struct.pack("2q", cells, count)))

    @cached_property
    def _code(self) -> tuple[int, int, object]:
        """Its address, how many threads it can use, and the array that holds it."""
        code, longest = [len(self.commands), 0, _address_of_clock()], 1
        for kernel, places, literals, tiles, colours, threads, _ in self.commands:
            words = [*(place.offset for place in places), *memoryview(literals).cast("q")]
            code += [kernel, tiles, colours, threads or 0, len(places), len(words), *words]
            code += [place.entry for place in places]
            longest = max(longest, len(words))
        code[1] = longest
        array = np.array(code, np.int64)
        useful = [min(c.tiles // c.colours, c.threads or MOST_TILES) for c in self.commands]
        return array.ctypes.data, max(useful, default=1), array

    def run(self, table: bytes) -> None:
        code, threads, _ = self._code
        storage = Storage(HOST_POOL, self.workspace.nbytes) if self.workspace.nbytes else None
        workspace, command = storage.address if storage else 0, 0
        while True:
            board = Pool.board(threads) if threads > 1 else 0
            fault = _driver()(_pack_header(code, workspace, board, command) + table)
            if fault == NO_FAULT:
                self.has_run = True
                return
            fault, command = divmod(fault, len(self.commands))
            if fault != _PAUSED:
                explain = self.commands[command].explain
                assert explain is not None
                raise explain(fault)
