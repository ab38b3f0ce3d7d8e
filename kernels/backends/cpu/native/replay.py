"""The loop that runs a command list, and the commands that are not kernels."""

from __future__ import annotations

from undertow.kernels.backends.common.checks import NO_FAULT
from undertow.kernels.memory.places import TABLE

from .intrinsics import (
    allocate_words,
    atomic_swap,
    call,
    move_bytes,
    words_at,
    zero_bytes,
)
from .protocol import CORES, IN_USE, PAUSED
from .threads import share_tiles


def run_commands(given: int, unused: int) -> int:
    """Run the commands that `CommandList` has encoded, and return `NO_FAULT` or a code.

    `given` holds the encoded commands, the workspace, the threads' board, the first command to run,
    and then the table. They are one argument because ctypes takes time over each. The loop pauses
    at a command for Python, and whenever the clock's second changes, because only Python can act on
    a signal such as Ctrl-C.
    """
    header, table = words_at(given), given + 32
    code, workspace, board, first = words_at(header[0]), header[1], header[2], header[3]
    commands, address, clock = code[0], allocate_words(code[1]), code[2]
    words, entries, here, fault = words_at(address), words_at(table), 3, NO_FAULT
    has_threads = board != 0 and atomic_swap(words_at(board), IN_USE, 1) == 0
    cores, second = words_at(board)[CORES] if has_threads else 1, call(clock, (0,))
    for _ in range(first):
        here += 6 + code[here + 4] + code[here + 5]
    for command in range(first, commands):
        if code[here] == 0 or (command > first and call(clock, (0,)) != second):
            fault = PAUSED * commands + command
            break
        kernel, tiles, colours = code[here], code[here + 1], code[here + 2]
        threads = min(code[here + 3] or cores, cores, tiles // colours)
        places, length = code[here + 4], code[here + 5]
        here += 6
        for n in range(length):
            words[n] = code[here + n]
        for n in range(places):
            entry = code[here + length + n]
            words[n] += entries[entry] if entry >= 0 else table if entry == TABLE else workspace
        here += length + places
        for colour in range(colours):
            if threads > 1:
                job = kernel, address, colour, colours, tiles // colours
                fault = min(fault, share_tiles(board, job, threads))
            else:
                for tile in range(colour, tiles, colours):
                    fault = min(fault, call(kernel, (address, tile)))
        if fault != NO_FAULT:
            fault = fault * commands + command
            break
    if has_threads:
        atomic_swap(words_at(board), IN_USE, 0)
    return fault


def copy_or_zero(given: int, tile: int) -> int:
    """Copy or zero one tile's bytes. The words are target, source, whether to copy, size, tiles."""
    words = words_at(given)
    start, stop = words[3] * tile // words[4], words[3] * (tile + 1) // words[4]
    if words[2]:
        move_bytes(words[0] + start, words[1] + start, stop - start)
    else:
        zero_bytes(words[0] + start, stop - start)
    return NO_FAULT
