"""The threads that help with the tiles of a launch.

Whoever launches works through the tiles itself, and waits only for those that a helper has begun.
So a helper that is asleep, or that has lost its core to another process, holds nobody up. OpenMP
waits for every thread, which costs milliseconds a launch when an ensemble fills the cores.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from undertow.kernels.backends.common.checks import NO_FAULT
from undertow.kernels.backends.cpu.codegen.tiling import MOST_TILES

from .compile import address_of
from .limits import available_threads

# Places in the board of 64-bit words that the threads share. Busy ones have a cache line each.
_YIELD, _CORES, _IN_USE, _QUIT = range(4)
_KERNEL, _WORDS, _FIRST, _STEP, _TILES, _THREADS, _POSTED = range(8, 15)
_DONE, _FAULT, _OPEN = 16, 17, 24
_SPINS = 20_000  # some 10 microseconds of looking, before a waiting thread offers up its core
_YIELDS = 1000  # a millisecond or so more, which is longer than Python takes between launches

# A tile is taken before its job is read. The job cannot end, or be replaced, until it is done.
SHARING_TILES = f"""\
from numba import cfunc, int64, types
from numba.extending import register_jitable
from undertow.kernels.backends.cpu.codegen.primitives import *

at = pointer_to("int64", None)

@register_jitable
def take_tiles(address, thread):
    board = at(address)
    tiles, threads = atomic_load(board, {_TILES}), atomic_load(board, {_THREADS})
    if thread >= threads:
        return
    # Each begins with its own share, which is in its cache, and then works back through the rest.
    start, stop = tiles * thread // threads, tiles * (thread + 1) // threads
    for turn in range(tiles):
        n = start + turn if start + turn < stop else (stop - 1 - turn) % tiles
        if atomic_load(board, {_OPEN} + n) and atomic_swap(board, {_OPEN} + n, 0):
            tile = board[{_FIRST}] + n * board[{_STEP}]
            fault = call(board[{_KERNEL}], (board[{_WORDS}], tile))
            if fault != {NO_FAULT}:
                atomic_min(board, {_FAULT}, fault)
            atomic_sum(board, {_DONE}, 1)

@register_jitable
def borrow_threads(address):
    return at(address)[{_CORES}] if address and not atomic_swap(at(address), {_IN_USE}, 1) else 0

@register_jitable
def return_threads(address):
    atomic_swap(at(address), {_IN_USE}, 0)

@register_jitable
def share_tiles(address, job, threads):
    board, (kernel, words, first, step, tiles) = at(address), job
    board[{_KERNEL}], board[{_WORDS}], board[{_FIRST}], board[{_STEP}] = kernel, words, first, step
    board[{_TILES}], board[{_THREADS}] = tiles, threads
    board[{_DONE}], board[{_FAULT}] = 0, {NO_FAULT}
    for n in range(tiles):
        atomic_swap(board, {_OPEN} + n, 1)
    atomic_sum(board, {_POSTED}, 1)
    take_tiles(address, 0)
    waited = 0
    while atomic_load(board, {_DONE}) < tiles:
        waited += 1
        if waited > {_SPINS}:
            call(board[{_YIELD}], (0,))
    return board[{_FAULT}]
"""
_HELPER = f"""{SHARING_TILES}
@cfunc(int64(int64, int64), error_model="numpy")
def run(address, thread):
    board, seen, idle = at(address), 0, 0
    while idle < {_SPINS + _YIELDS} or atomic_load(board, {_IN_USE}):
        posted = atomic_load(board, {_POSTED})
        idle = 0 if posted != seen else idle + 1
        if posted != seen:
            seen = posted
            take_tiles(address, thread)
        elif idle > {_SPINS}:
            if atomic_load(board, {_QUIT}):
                break
            call(board[{_YIELD}], (0,))
    return 0
"""


class Pool:
    """Helpers watch the board from compiled code, and come back to Python to sleep."""

    _current: ClassVar[Pool | None] = None

    def __init__(self) -> None:
        self._board = np.zeros(_OPEN + MOST_TILES, np.int64)
        self._address = self._board.ctypes.data
        self._cores = self._board[_CORES] = available_threads()
        self._helpers: list[threading.Thread] = []
        self._alarms: list[threading.Lock] = []  # one for each sleeper, which it is waiting on
        self._starting = threading.Lock()

    @staticmethod
    def board(threads: int) -> int:
        """The board's address, with helpers awake to make up `threads`; 0 if there are none."""
        pool = Pool._current = Pool._current or Pool()
        wanted = min(threads, pool._cores) - 1
        if len(pool._helpers) < wanted:
            pool._start(wanted)
        while pool._alarms:
            try:
                pool._alarms.pop().release()
            except IndexError:  # another thread woke it first
                break
        return pool._address if wanted else 0

    def _start(self, helpers: int) -> None:
        word = ctypes.c_int64
        watch = ctypes.CFUNCTYPE(word, word, word)(address_of(_HELPER))
        self._board[_YIELD] = _address_of_yield()
        with self._starting:
            for number in range(len(self._helpers) + 1, helpers + 1):
                helper = threading.Thread(
                    target=self._help, args=(watch, number), name="undertow", daemon=True
                )
                helper.start()
                self._helpers.append(helper)
            atexit.register(self._stop)

    def _help(self, watch: Callable[[int, int], int], number: int) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        while True:
            watch(self._address, number)
            if self._board[_QUIT]:
                return
            if not self._board[_IN_USE]:
                self._alarms.append(alarm)
                alarm.acquire()

    def _stop(self) -> None:
        """No helper may be in compiled code when that is unloaded."""
        self._board[_QUIT] = 1
        for helper in self._helpers:
            while helper.is_alive():
                while self._alarms:
                    self._alarms.pop().release()
                helper.join(0.001)

    @staticmethod
    def forget() -> None:
        """A forked child has none of its parent's threads, and starts its own."""
        Pool._current = None


def _address_of_yield() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=Pool.forget)
