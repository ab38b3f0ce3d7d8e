"""Merging the runs of several batches into one, when the same sequence keeps coming."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from undertow.kernels.memory.buffers import Buffer

from .batch import Batch, Replay
from .operations import WORD, Operation, Slot

# A batch, the position of each of its buffers, their origins, and the size of its numbers.
_Call: TypeAlias = tuple[Batch, tuple[int, ...], tuple[int, ...], int]

_MAX_SEQUENCES = 1024
# Planning one operation of a merged batch takes about as long as this many separate runs do.
_RUNS_PER_OPERATION = 4

# For each sequence, its merged batch, or else how many runs merging it would have saved so far.
_sequences: dict[Any, Batch | int] = {}


def merged(replays: Sequence[Replay], order: tuple[int, ...], numbers: bytes) -> Replay | None:
    """Return one run that does the work of several, or None if merging would not yet have paid.

    `order` gives the position among `replays` of each run, and `numbers` holds those of every
    run in turn. The merged batch has one outer slot for each whole buffer.
    """
    ids: dict[Buffer, int] = {}
    distinct = [
        (batch, tuple([ids.setdefault(b, len(ids)) for b in buffers]), origins, len(own))
        for batch, buffers, origins, own in replays
    ]
    # Runs that are alike may or may not be listed twice, and the key must be the same.
    kinds: dict[_Call, int] = {}
    kind = [kinds.setdefault(call, len(kinds)) for call in distinct]
    sizes = tuple([buffer.tag.nbytes for buffer in ids])
    key = tuple(kinds), tuple(map(kind.__getitem__, order)), sizes
    if not isinstance(found := _sequences.get(key, 0), Batch):
        if len(_sequences) >= _MAX_SEQUENCES:
            _sequences.clear()
        calls = [distinct[n] for n in order]
        if found < _RUNS_PER_OPERATION * sum(len(batch.operations) for batch, *_ in calls):
            _sequences[key] = found + len(calls) - 1
            return None
        found = _sequences[key] = _concatenated(calls, sizes)
    return Replay(found, [*ids], (0,) * len(ids), numbers)


def _concatenated(calls: Sequence[_Call], sizes: Sequence[int]) -> Batch:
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
