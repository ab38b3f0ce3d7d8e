"""The parts of run-time checks that both back ends use: fault codes, errors and race marks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from undertow.kernels.compiler.analysis.indices import Geometry, Indices
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Check, Memory, nested
from undertow.kernels.compiler.ir.values import INT_MAX
from undertow.kernels.core.errors import BoundsError, KernelError, RaceError

from .lowering import BoundsCheck, Lowering

# A fault's code is `linear index * len(sources) + its place in sources`, and the least is reported.
NO_FAULT = INT_MAX
# A mark says how work items have used a cell.
USES = {"load": 1, "add": 2, "store": 3}


def fault_sources(lowering: Lowering) -> list[Check | Access]:
    """Return the statements that can fail at run time, in the order that fault codes use."""
    return [
        s
        for s, _ in nested(lowering.body)
        if isinstance(s, Check) or (isinstance(s, Access) and s.array.memory in lowering.watched)
    ]


def error_for(fault: int, sources: Sequence[Check | Access], indices: Indices) -> KernelError:
    """Return the error that a fault code stands for."""
    linear, place = divmod(fault, len(sources))
    source, cell, name = sources[place], indices.geometry.range.cell(linear), indices.function.name
    where = f"at work item {cell if cell[1:] else cell[0]}"
    if isinstance(source, Access):
        cause = (
            f"{where}, a cell of `{source.array.name}` is one that another work item touches "
            "too, and one of them writes it; give each its own cell, write to a second "
            "array, or sum with `atomic_add`"
        )
        return RaceError(cause, source.location, name)
    error = BoundsError if isinstance(source, BoundsCheck) else KernelError
    return error(f"{where}, {source.message}", source.location, name)


def span_of(array: ArrayVar, address: int, geometry: Geometry) -> tuple[int, int]:
    """Return the first address and the size of an array's memory, given that of its index 0."""
    layout = geometry.layouts[array.slot]
    return address + layout.start, layout.stop - layout.start


def lay_out_marks(watched: Mapping[ArrayVar, int], geometry: Geometry) -> tuple[int, list[int]]:
    """Lay out the race marks, one word for each cell, given the address of each array.

    Returns their size in bytes, and the offset of each array's index 0 in them. Arrays that overlap
    share their marks.
    """
    groups: dict[Memory, list[ArrayVar]] = {}
    for array in watched:
        groups.setdefault(array.memory, []).append(array)
    words, origins = 0, dict[ArrayVar, int]()
    for group in groups.values():
        spans = [span_of(array, watched[array], geometry) for array in group]
        low, high = min(start for start, _ in spans), max(map(sum, spans))
        size = group[0].dtype.itemsize
        origins |= {array: 8 * (words + (watched[array] - low) // size) for array in group}
        words += (high - low) // size + 1
    return 8 * words, [origins[array] for array in watched]
