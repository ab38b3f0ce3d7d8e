"""Sharing the tiles of a launch among threads, through a board of words that all of them watch."""

# mypy: allow-untyped-decorators

from __future__ import annotations

from numba.extending import register_jitable

from undertow.kernels.backends.common.checks import NO_FAULT

from .intrinsics import atomic_add, atomic_load, atomic_min, atomic_swap, call, words_at
from .protocol import (
    DONE,
    FAULT,
    FIRST,
    IN_USE,
    KERNEL,
    OPEN,
    POSTED,
    QUIT,
    STEP,
    THREADS,
    TILES,
    WORDS,
    YIELD,
)

_SPINS = 20_000  # some 10 microseconds of looking, before a waiting thread offers up its core
_YIELDS = 1000  # a millisecond or so more, which is longer than Python takes between launches


@register_jitable
def _take_tiles(address: int, thread: int) -> None:
    board = words_at(address)
    tiles, threads = atomic_load(board, TILES), atomic_load(board, THREADS)
    if thread >= threads:
        return
    # Each begins with its own share, which is in its cache, and then works back through the rest.
    start, stop = tiles * thread // threads, tiles * (thread + 1) // threads
    for turn in range(tiles):
        n = start + turn if start + turn < stop else (stop - 1 - turn) % tiles
        # A tile is taken before its job is read. The job cannot be replaced until the tile is done.
        if atomic_load(board, OPEN + n) and atomic_swap(board, OPEN + n, 0):
            fault = call(board[KERNEL], (board[WORDS], board[FIRST] + n * board[STEP]))
            if fault != NO_FAULT:
                atomic_min(board, FAULT, fault)
            atomic_add(board, DONE, 1)


@register_jitable
def share_tiles(address: int, job: tuple[int, int, int, int, int], threads: int) -> int:
    """Run a kernel's tiles with the helpers, and return the least fault code.

    The job is the kernel, its words, the first tile, the step between tiles, and their number.
    """
    board, (kernel, words, first, step, tiles) = words_at(address), job
    board[KERNEL], board[WORDS], board[FIRST], board[STEP] = kernel, words, first, step
    board[TILES], board[THREADS] = tiles, threads
    board[DONE], board[FAULT] = 0, NO_FAULT
    for n in range(tiles):
        atomic_swap(board, OPEN + n, 1)
    atomic_add(board, POSTED, 1)
    _take_tiles(address, 0)
    waited = 0
    while atomic_load(board, DONE) < tiles:
        waited += 1
        if waited > _SPINS:
            call(board[YIELD], (0,))
    fault: int = board[FAULT]
    return fault


def help_with_tiles(address: int, thread: int) -> int:
    """Take tiles as they are posted, and return when none has been for a while."""
    board, seen, idle = words_at(address), 0, 0
    while idle < _SPINS + _YIELDS or atomic_load(board, IN_USE):
        posted = atomic_load(board, POSTED)
        idle = 0 if posted != seen else idle + 1
        if posted != seen:
            seen = posted
            _take_tiles(address, thread)
        elif idle > _SPINS:
            if atomic_load(board, QUIT):
                break
            call(board[YIELD], (0,))
    return 0
