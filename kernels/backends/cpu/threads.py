"""Running the tiles of a launch on numba's threads, where that is safe."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache

from .compile import compiled
from .emit import NO_FAULT

# Kernels are serial and are called by address, so that only this loop pays for `parallel=True`.
_DRIVER = f"""\
from numba import cfunc, int64, prange, types
from {__package__}.primitives import call_tile

@cfunc(int64(int64, types.CPointer(int64), int64, int64, int64, int64), parallel=True, cache=True)
def run(kernel, words, colour, colours, tiles, threads):
    fault = {NO_FAULT}
    for thread in prange(threads):
        for n in range(tiles * int64(thread) // threads, tiles * (int64(thread) + 1) // threads):
            fault = min(fault, call_tile(kernel, words, colour + n * colours))
    return fault
"""
# A waiting thread must soon yield its core, or two processes on one machine stall each other.
_BRIEF_WAITS = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0"}


class _Pool:
    """One parallel launch at a time: numba's fallback layer aborts on a second."""

    lock = threading.Lock()
    # OpenMP kills a forked child that uses its parent's threads, so such a child runs serially.
    started_in: int | None = None


def available_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, int(os.environ.get("NUMBA_NUM_THREADS", "") or cores or 1))


@cache
def _driver() -> Callable[..., int]:
    import numba

    unset = {} if "OMP_WAIT_POLICY" in os.environ else _BRIEF_WAITS.keys() - os.environ.keys()
    os.environ.update({name: _BRIEF_WAITS[name] for name in unset})
    try:
        numba.get_num_threads()  # loads the threading layer, which reads its settings once
    finally:
        for name in unset:
            del os.environ[name]
    word = ctypes.c_int64
    prototype = ctypes.CFUNCTYPE(word, word, ctypes.c_char_p, word, word, word, word)
    return prototype(compiled(_DRIVER).address)


def run_in_parallel(
    kernel: int, words: bytes, tiles: int, colours: int, threads: int
) -> int | None:
    """The first fault; or None, having done nothing, if the threads are not to be had."""
    if _Pool.started_in not in (None, os.getpid()) or not _Pool.lock.acquire(blocking=False):
        return None
    try:
        _Pool.started_in = os.getpid()
        drive, each = _driver(), tiles // colours
        return min(
            [drive(kernel, words, c, colours, each, min(threads, each)) for c in range(colours)]
        )
    finally:
        _Pool.lock.release()
