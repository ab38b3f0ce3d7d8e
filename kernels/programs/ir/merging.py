"""Merging the runs of several batches into one, when the same sequence keeps coming."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from undertow.kernels.memory.buffers import Buffer

from .batch import Batch, Replay
from .operations import WORD, Operation, Slot

_MAX_SEQUENCES = 1024
# Planning one operation of a merged batch takes about as long as this many separate runs do.
_RUNS_PER_OPERATION = 4

# For each sequence, its merged batch, or else how many runs merging it would have saved so far.
_sequences: dict[Any, Batch | int] = {}


def merged(replays: Sequence[Replay]) -> Replay | None:
    """Return one run that does the work of several, or None if merging would not yet have paid.

    The merged batch has one outer slot for each whole buffer, in the order of their first use.
    """
    ids: dict[Buffer, int] = {}
    calls = [
        (batch, tuple([ids.setdefault(b, len(ids)) for b in buffers]), origins, len(numbers))
        for batch, buffers, origins, numbers in replays
    ]
    key = tuple(calls), tuple([buffer.tag.nbytes for buffer in ids])
    if not isinstance(found := _sequences.get(key, 0), Batch):
        if len(_sequences) >= _MAX_SEQUENCES:
            _sequences.clear()
        cost = _RUNS_PER_OPERATION * sum(len(replay.batch.operations) for replay in replays)
        _sequences[key] = found = _concatenated(*key) if found >= cost else found + len(calls) - 1
        if not isinstance(found, Batch):
            return None
    return Replay(found, [*ids], (0,) * len(ids), b"".join([r.numbers for r in replays]))


def _concatenated(
    calls: Sequence[tuple[Batch, tuple[int, ...], tuple[int, ...], int]], sizes: Sequence[int]
) -> Batch:
    outer, first = [Slot(nbytes, calls[0][0].backend) for nbytes in sizes], 0
    operations: list[Operation] = []
    for batch, ids, origins, number_bytes in calls:
        places = {s: (outer[n], o) for s, n, o in zip(batch.outer, ids, origins, strict=True)}
        for operation in batch.operations:
            for slot in (slot for slot in operation.slots if slot not in places):
                number = None if slot.number is None else first + slot.number
                places[slot] = Slot(slot.nbytes, slot.backend, number), 0
            if isinstance(scalars := operation.scalars, range):
                scalars = range(first + scalars.start, first + scalars.stop)
            moved = operation.moved([places[slot] for slot in operation.slots])
            operations.append(moved._replace(scalars=scalars))
        first += number_bytes // WORD
    return Batch(operations, outer)
