"""Loop fusion: neighbouring commands work through the rows together, one band at a time.

What one command writes is then still in cache when the next reads it, a thread keeps its rows from
one to the next, and the threads meet only at the end. No kernel is compiled again. Commands fuse if
every array that one of them writes is touched by all of them only in the row that they are on. So
each cell sees the same operations in the same order, and no bit changes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from undertow.kernels.backends.cpu.codegen.loops.tiling import MOST_TILES
from undertow.kernels.memory.places import Place, numbers

from .commands import Command, Rows, Use
from .loader import runtime_address
from .threads import Pool

_BYTES_PER_BAND = 2**23  # a share of the last cache; smaller bands defeat the prefetcher
_OPERATIONS_PER_THREAD = 400_000  # several times what it costs to hand work to one
_THINNEST_BAND = 4  # a stencil reads the rows on either side of a band as well
_THICK_BAND = 32
_MOST_COMMANDS = 64


def fuse(commands: Sequence[Command]) -> list[Command]:
    """Return commands that do the same, given that the entries of the table do not overlap."""
    fused: list[Command] = []
    group = _Group()
    for n, command in enumerate(commands):
        following = commands[n + 1 : n + _MOST_COMMANDS]
        in_rows = command if command.rows else _fill_in_rows(command, following)
        if not (in_rows and group.add(command, in_rows)):
            fused += group.commands()
            group = _Group()
            if not (in_rows and group.add(command, in_rows)):
                fused.append(command)
    return [*fused, *group.commands()]


def _span(use: Use) -> range:
    return range(use.place.offset + use.layout.start, use.place.offset + use.layout.stop)


def _conflict(a: Use, b: Use) -> bool:
    """Return whether different rows may touch one cell, which one of them writes."""
    first, second = _span(a), _span(b)
    overlap = first.start < second.stop and second.start < first.stop
    is_same_row = a.row is not None and a[:3] == b[:3]
    return overlap and (a.writes or b.writes) and not is_same_row


class _Group:
    """Consecutive commands that can be fused."""

    def __init__(self) -> None:
        self._members: list[tuple[Command, Command]] = []  # as given, and as it runs on rows
        self._uses: dict[int, set[Use]] = {}  # by the entry of the table

    def add(self, command: Command, in_rows: Command) -> bool:
        """Add a command if it can join, and return whether it did."""
        assert in_rows.rows is not None
        uses = in_rows.rows.uses
        for use in uses:
            own = [other for other in uses if other.place.entry == use.place.entry]
            if any(_conflict(use, other) for other in (*own, *self._uses.get(use.place.entry, ()))):
                return False
        if self._members:
            first = self._members[0][1]
            assert first.rows is not None
            # Ranges that have little in common, such as a halo and the interior, share no rows.
            lengths = len(first.rows.range), len(in_rows.rows.range)
            is_full = len(self._members) == _MOST_COMMANDS
            if is_full or first.threads != command.threads or 2 * min(lengths) < max(lengths):
                return False
        self._members.append((command, in_rows))
        for use in uses:
            self._uses.setdefault(use.place.entry, set()).add(use)
        return True

    def commands(self) -> list[Command]:
        """Return one command for the group, or its members if that would gain nothing."""
        parts = [(command, command.rows) for _, command in self._members if command.rows]
        if not parts or (bands := self._bands([rows for _, rows in parts])) < 2:
            return [command for command, _ in self._members]
        first = min(rows.range.start for _, rows in parts)
        stop = max(rows.range.stop for _, rows in parts)
        words = numbers(len(parts), first, stop - first, bands)
        for command, rows in parts:
            words += numbers(command.kernel, rows.range.start, len(rows.range), len(command.words))
            words += command.words
        return [Command(runtime_address("run_band"), words, bands, 1, parts[0][0].threads)]

    def _bands(self, parts: Sequence[Rows]) -> int:
        """Return a number of bands that fit in cache and keep the threads busy, or else 0."""
        threads = min(self._members[0][0].threads or MOST_TILES, Pool.cores())
        work, rows = sum(part.operations for part in parts), max(len(p.range) for p in parts)
        threads = max(1, min(threads, work // _OPERATIONS_PER_THREAD))
        most = min(MOST_TILES, rows // _THINNEST_BAND)
        if most < min(threads, max(command.tiles for command, _ in self._members)):
            return 0
        spans = {(entry, _span(use)) for entry, uses in self._uses.items() for use in uses}
        nbytes = sum(len(span) for _, span in spans) * (len(parts) > 1)
        # With several bands each, a thread that is held up leaves less for the others to wait for.
        to_balance = min(4, rows // (threads * _THICK_BAND)) * (threads > 1)
        return min(most, threads * max(1, to_balance, -(-nbytes // (threads * _BYTES_PER_BAND))))


def _fill_in_rows(command: Command, following: Sequence[Command]) -> Command | None:
    """Return a zeroing or a copy as a command on rows, those of the next kernel that uses it."""
    if (fill := command.fill) is None:
        return None
    for use in _next_uses(fill.target, fill.nbytes, following):
        layout, row = use.layout, use.row
        if row and layout is layout.packed:
            low, high = (limit - row.shift for limit in layout.limits[row.axis])
            rows, row_bytes = range(low, high + 1), layout.byte_strides[row.axis]
            planes = math.prod(layout.padded_shape[: row.axis])
            uses = [use._replace(writes=True)]
            if fill.source:
                uses.append(Use(fill.source.plus(-layout.start), layout, row, False))
            return command._replace(
                kernel=runtime_address("copy_or_zero_rows"),
                words=fill.words + numbers(planes, len(rows), row_bytes),
                rows=Rows(rows, uses, fill.nbytes),
            )
    return None


def _next_uses(start: Place, nbytes: int, commands: Sequence[Command]) -> Iterator[Use]:
    """Yield the uses of exactly this memory by some commands."""
    span = range(start.offset, start.offset + nbytes)
    for command in commands:
        for use in command.rows.uses if command.rows else ():
            if use.place.entry == start.entry and _span(use) == span:
                yield use
