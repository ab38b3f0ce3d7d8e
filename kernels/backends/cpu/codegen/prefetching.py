"""Software prefetching, which asks for an array's cells some time before a sweep uses them.

A processor fetches ahead by itself only along a few long runs of memory. A model's kernel follows a
dozen arrays at once, through pieces as short as one row, and would wait for memory at each piece.
"""

from __future__ import annotations

from collections.abc import Iterator

from undertow.kernels.backends.common.lowering import Lowering
from undertow.kernels.compiler.analysis.indices import Indices
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Loop
from undertow.kernels.compiler.ir.values import Value, as_value, split_offset, walk

from .evaluation import Evaluator
from .llvm.builder import literal
from .loops.sweeps import FindRange, SetCarries, Sweep, Sweeps

_SMALLEST_ARRAY = 2**15  # bytes; a smaller one is likely to be in cache
_AHEAD = 2048  # bytes, where the sweeps follow one another through memory
_MOST_AHEAD = 2**20  # bytes in all arrays together, which the second cache has to hold


class Prefetches:
    """The prefetches of one kernel. Each large array has one, in the first sweep that uses it."""

    def __init__(self, indices: Indices) -> None:
        self._distances = _distances(indices) if indices.geometry.static else {}
        self._chosen: dict[Sweep, list[tuple[Access, int]]] = {}

    def emit(self, evaluate: Evaluator, lowering: Lowering, sweeps: Sweeps, sweep: Sweep) -> None:
        """Add a sweep's prefetches, for the current group of work items."""
        if sweep not in self._chosen:
            leading = _leading_accesses(lowering, sweeps, sweep) if self._distances else {}
            self._chosen[sweep] = [
                (access, self._distances.pop(array))
                for array, access in leading.items()
                if array in self._distances
            ]
        b = evaluate.builder
        for access, distance in self._chosen[sweep]:
            address = b.offset(evaluate.addresses(access)[0][0], "i8", literal(distance))
            # For reading, into the first cache, as data. It is harmless beyond an array's end.
            options = [literal(n, "i32") for n in (0, 3, 1)]
            b.do(b.call_text("void", "llvm.prefetch.p0", address, *options))


def _distances(indices: Indices) -> dict[ArrayVar, int]:
    """Return how many bytes ahead to fetch each array in which every row has its own cells."""
    function, layouts = indices.function, indices.geometry.layouts
    if indices.is_mapped or len(function.items) < 2:
        return {}
    steps: dict[ArrayVar, list[int]] = {}  # the bytes to the next plane, if any, and the next row
    for access in function.accesses():
        layout, cell = layouts[access.array.slot], indices.cell(access)
        along = [
            sum(
                form.terms.get(item, 0) * n
                for form, n in zip(cell, layout.byte_strides, strict=True)
            )
            for item in function.items[-3:-1]
        ]
        if min(along) > 0 and layout.stop - layout.start >= _SMALLEST_ARRAY:
            steps[access.array] = along
    if any(isinstance(statement, Loop) for statement in function.body):
        return {array: along[-1] for array, along in steps.items() if array.ndim > len(along) + 1}
    if len(function.items) == 2:
        # These runs are long. Only new results, and an adjoint's saved values, are likely to stall.
        reused = {
            a.array for a in function.accesses() if a.kind != "store" and not function.trusted
        }
        return {array: _AHEAD for array in steps if not (array in reused or array.is_shadow)}
    # A tile holds only some rows of each plane, so what follows them is in the next plane.
    if sum(along[0] for along in steps.values()) <= _MOST_AHEAD:
        return {array: along[0] for array, along in steps.items()}
    return dict.fromkeys(steps, _AHEAD)


def _leading_accesses(lowering: Lowering, sweeps: Sweeps, sweep: Sweep) -> dict[ArrayVar, Access]:
    """Return, for each array that a sweep runs along, the access that is furthest on in it."""
    offsets = {}
    for access in _accesses(sweeps, sweep):
        parts = lowering.lanes.split(access.index[0])
        if parts and parts[1] is as_value(1) and not lowering.is_scratch(access.array):
            offsets[access] = split_offset(parts[0])[1]
    return {access.array: access for access in sorted(offsets, key=offsets.__getitem__)}


def _accesses(sweeps: Sweeps, sweep: Sweep) -> Iterator[Access]:
    """Yield the accesses that a sweep makes outside any loop of its own."""
    used: list[Value] = []
    for step in sweep.steps:
        if isinstance(step, Value | SetCarries):
            used += [step] if isinstance(step, Value) else step.values
        elif not isinstance(step, Loop | FindRange):
            used += step.inputs()
            if isinstance(step, Access):
                yield step
    reloaded = set(sweep.reloads)
    for value in walk(used, None, lambda value: () if value in reloaded else value.args):
        if value in sweeps.pure_loads and value not in reloaded:
            yield sweeps.pure_loads[value]
