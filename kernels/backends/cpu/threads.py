"""Running the tiles of a launch on numba's threads, where that is safe."""

from __future__ import annotations

import os
import threading
from functools import cache

from .body import NO_FAULT
from .compile import compiled

# Kernels are serial and are called by address, so that only this loop pays for `parallel=True`.
_DRIVER = f"""\
from numba import cfunc, int64, prange
from {__package__}.primitives import call

@cfunc(int64(int64, int64, int64, int64, int64, int64), parallel=True, cache=True)
def run(kernel, words, colour, colours, tiles, threads):
    fault = {NO_FAULT}
    for thread in prange(threads):
        for n in range(tiles * int64(thread) // threads, tiles * (int64(thread) + 1) // threads):
            fault = min(fault, call(kernel, (words, colour + n * colours)))
    return fault
"""
# A waiting thread must soon yield its core, or two processes on one machine stall each other.
_BRIEF_WAITS = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0"}


def available_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, int(os.environ.get("NUMBA_NUM_THREADS", "") or cores or 1))


@cache
def _driver() -> int:
    import numba

    unset = {} if "OMP_WAIT_POLICY" in os.environ else _BRIEF_WAITS.keys() - os.environ.keys()
    os.environ.update({name: _BRIEF_WAITS[name] for name in unset})
    try:
        numba.get_num_threads()  # loads the threading layer, which reads its settings once
    finally:
        for name in unset:
            del os.environ[name]
    return int(compiled(_DRIVER).address)


class Threads:
    """The use of the threads: gives the driver's address, or 0 if they are not to be had, and
    how many cores there are."""

    __slots__ = ("_has_lock",)

    _lock = threading.Lock()  # numba's fallback layer aborts on a second parallel call
    # OpenMP kills a forked child that uses its parent's threads, so such a child runs serially.
    _started_in: int | None = None

    def __enter__(self) -> tuple[int, int]:
        process, available = os.getpid(), available_threads()
        may_start = available > 1 and Threads._started_in in (None, process)
        if may_start:
            Threads._started_in = process
        driver = _driver() if may_start else 0
        self._has_lock = may_start and self._lock.acquire(blocking=False)
        return driver * self._has_lock, available

    def __exit__(self, *error: object) -> None:
        if self._has_lock:
            self._lock.release()
