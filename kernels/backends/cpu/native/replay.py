"""The loop that runs a command list, and the commands that are not kernels."""

from __future__ import annotations

from undertow.kernels.backends.common.checks import NO_FAULT
from undertow.kernels.backends.cpu.codegen.loops.tiling import BAND_BITS
from undertow.kernels.memory.places import TABLE, WORKSPACE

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
        here += 5 + 2 * code[here + 4]
    for command in range(first, commands):
        if code[here] == 0 or (command > first and call(clock, (0,)) != second):
            fault = PAUSED * commands + command
            break
        kernel, tiles, colours = code[here], code[here + 1], code[here + 2]
        threads = min(code[here + 3] or cores, cores, tiles // colours)
        length = code[here + 4]
        here += 5
        for n in range(length):
            entry = code[here]
            special = table if entry == TABLE else workspace if entry == WORKSPACE else 0
            words[n] = (entries[entry] if entry >= 0 else special) + code[here + 1]
            here += 2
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


def run_band(given: int, band: int) -> int:
    """Run fused commands on one band of rows.

    The words are the number of commands, the first row, the number of rows and that of bands. Then
    each command has its kernel, its own first row and number of rows, its length, and its words.
    """
    words, here = words_at(given), 4
    start = words[1] + words[2] * band // words[3]
    stop = words[1] + words[2] * (band + 1) // words[3]
    for _ in range(words[0]):
        low, high = max(start - words[here + 1], 0), min(stop - words[here + 1], words[here + 2])
        if low < high:
            call(words[here], (given + 8 * (here + 4), -((low << BAND_BITS) + high)))
        here += 4 + words[here + 3]
    return NO_FAULT


def copy_or_zero_rows(given: int, tile: int) -> int:
    """Copy or zero a band of rows in each plane of an array.

    The words are target, source, whether to copy, the planes, the rows of each, and a row's bytes.
    """
    words, low, high = words_at(given), -tile >> BAND_BITS, -tile % (1 << BAND_BITS)
    for plane in range(words[3]):
        start, nbytes = (plane * words[4] + low) * words[5], (high - low) * words[5]
        if words[2]:
            move_bytes(words[0] + start, words[1] + start, nbytes)
        else:
            zero_bytes(words[0] + start, nbytes)
    return NO_FAULT
