"""A list of kernel calls that compiled code runs, with no Python between them."""

from __future__ import annotations

import ctypes
import struct
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np

from undertow.kernels.backends.common.checks import NO_FAULT
from undertow.kernels.backends.cpu.codegen.loops.tiling import MOST_TILES
from undertow.kernels.backends.cpu.codegen.partial_sums import sum_of_parts
from undertow.kernels.backends.cpu.native.protocol import PAUSED
from undertow.kernels.memory.places import WORKSPACE, Place, RegionAllocator, numbers
from undertow.kernels.memory.storage import HOST_POOL, Storage

from .commands import Command, Fill
from .fusion import fuse
from .loader import address_of_function, callable_at, kernel_address, runtime_address
from .threads import Pool
from .trials import Trials

_BYTES_PER_TILE = 2**18


@cache
def _address_of_clock() -> int:
    """Return the address of C's `time`, which counts seconds and takes nanoseconds to call."""
    function = ctypes.cdll.msvcrt._time64 if sys.platform == "win32" else ctypes.CDLL(None).time
    return address_of_function(function)


@cache
def _driver() -> Callable[..., int]:
    return callable_at(runtime_address("run_commands"))


_pack_header = struct.Struct("4q").pack


class CommandList:
    """Calls of compiled functions, which run in order. See `memory.backend.CommandList`."""

    def __init__(self, threads: int | None) -> None:
        self.commands: list[Command] = []
        self.workspace = RegionAllocator(WORKSPACE)  # lasts for one run
        self.has_run = False
        self._threads = threads  # for zeroing and copying

    def zero(self, target: Place, nbytes: int) -> None:
        """Add a command that fills memory with zeros."""
        self._fill(Fill(target, None, nbytes))

    def copy(self, target: Place, source: Place, nbytes: int) -> None:
        """Add a command that copies memory."""
        self._fill(Fill(target, source, nbytes))

    def _fill(self, fill: Fill) -> None:
        tiles = min(MOST_TILES, 1 << (fill.nbytes // (2 * _BYTES_PER_TILE)).bit_length())
        kernel, words = runtime_address("copy_or_zero"), fill.words + numbers(fill.nbytes, tiles)
        self.commands.append(Command(kernel, words, tiles, 1, self._threads, fill=fill))

    def call(self, function: Callable[..., object], places: Sequence[Place]) -> None:
        """Add a command that returns to Python, to call a function with some addresses."""
        self.commands.append(Command(0, places, host=function))

    def add_up(self, target: Place, parts: Place, element: str, cells: int, count: int) -> None:
        """Add a command that adds `count` consecutive arrays to `target`, in order."""
        kernel = kernel_address(sum_of_parts(element))
        self.commands.append(Command(kernel, (target, parts, *numbers(cells, count))))

    def fuse(self) -> None:
        """Let neighbouring commands work through their rows together."""
        self.commands = fuse(self.commands)

    @cached_property
    def _code(self) -> tuple[int, int, object]:
        """The address of the encoded commands, the threads that they can use, and their array."""
        code, longest = [len(self.commands), 0, _address_of_clock()], 1
        for kernel, words, tiles, colours, threads, *_ in self.commands:
            code += [kernel, tiles, colours, threads or 0, len(words)]
            code += [number for place in words for number in place]
            longest = max(longest, len(words))
        code[1] = longest
        array = np.array(code, np.int64)
        useful = [min(c.tiles // c.colours, c.threads or MOST_TILES) for c in self.commands]
        return array.ctypes.data, max(useful, default=1), array

    @cached_property
    def _trials(self) -> Trials:
        return Trials(len(self.commands))

    def run(self, table: bytes) -> None:
        """Run the commands, on the addresses and numbers in `table`."""
        code, threads, _ = self._code
        if threads == 1:
            return self._run(code, 1, table)
        trials, began = self._trials, time.perf_counter()
        self._run(code, threads if trials.uses_threads else 1, table)
        trials.record(time.perf_counter() - began)

    def _run(self, code: int, threads: int, table: bytes) -> None:
        storage = Storage(HOST_POOL, self.workspace.nbytes) if self.workspace.nbytes else None
        workspace, command = storage.address if storage else 0, 0
        while True:
            board = Pool.board(threads) if threads > 1 else 0
            fault = _driver()(_pack_header(code, workspace, board, command) + table)
            if fault == NO_FAULT:
                self.has_run = True
                return
            fault, command = divmod(fault, len(self.commands))
            stopped = self.commands[command]
            if fault != PAUSED:
                assert stopped.explain is not None
                raise stopped.explain(fault)
            if not stopped.kernel:
                entries = [*memoryview(table).cast("q"), 0, workspace, 0]
                stopped.host(*(entries[entry] + offset for entry, offset in stopped.words))
                command += 1
