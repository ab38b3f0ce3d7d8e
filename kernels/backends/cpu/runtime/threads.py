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

from undertow.kernels.backends.cpu.codegen.loops.tiling import MOST_TILES
from undertow.kernels.backends.cpu.native.protocol import CORES, IN_USE, OPEN, QUIT, YIELD

from .limits import available_threads
from .loader import address_of_function, runtime_address


class Pool:
    """The helper threads, which watch a shared board from compiled code and sleep in Python."""

    _current: ClassVar[Pool | None] = None

    def __init__(self) -> None:
        self._board = np.zeros(OPEN + MOST_TILES, np.int64)
        self._address = self._board.ctypes.data
        self._cores = self._board[CORES] = available_threads()
        self._helpers: list[threading.Thread] = []
        self._alarms: list[threading.Lock] = []  # one for each sleeper, which it is waiting on
        self._starting = threading.Lock()

    @staticmethod
    def _shared() -> Pool:
        Pool._current = Pool._current or Pool()
        return Pool._current

    @staticmethod
    def cores() -> int:
        """Return the number of threads that a launch can use."""
        return int(Pool._shared()._cores)

    @staticmethod
    def board(threads: int) -> int:
        """Wake helpers to make up `threads`, and return the board's address, or 0 if none can."""
        pool = Pool._shared()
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
        watch = ctypes.CFUNCTYPE(word, word, word)(runtime_address("help_with_tiles"))
        self._board[YIELD] = _address_of_yield()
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
            if self._board[QUIT]:
                return
            if not self._board[IN_USE]:
                self._alarms.append(alarm)
                alarm.acquire()

    def _stop(self) -> None:
        """End the helpers, since none may be in compiled code when that is unloaded."""
        self._board[QUIT] = 1
        for helper in self._helpers:
            while helper.is_alive():
                while self._alarms:
                    self._alarms.pop().release()
                helper.join(0.001)

    @staticmethod
    def forget() -> None:
        """Drop the pool, since a forked child has none of its parent's threads."""
        Pool._current = None


def _address_of_yield() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return address_of_function(function)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=Pool.forget)
