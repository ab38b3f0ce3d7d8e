"""Choosing how many work items a kernel runs at once."""

from __future__ import annotations

from undertow.kernels.backends.common.lowering import Lowering, loop_sizes
from undertow.kernels.backends.cpu.codegen.llvm.operations import LIBRARY_CALLS
from undertow.kernels.compiler.analysis.races import Sharing
from undertow.kernels.compiler.ir.nodes import Access, nested
from undertow.kernels.compiler.ir.values import Type, walk

_VECTOR_BYTES = 32  # LLVM splits a vector that is wider than the registers
_COST_OF_SCATTERING = 3  # moving lanes one at a time, in vector operations
_FEWEST_OPERATIONS = 8  # a loop that does less in an iteration mostly counts and branches
_MANY_OPERATIONS = 24  # a loop that does fewer waits for memory, however wide its vectors are
_LONG_ROW = 32


def vector_width(lowering: Lowering, sharing: Sharing, register_bytes: int) -> int:
    """Return the number of lanes, which is 1 if vectors would be invalid or would gain nothing.

    A kernel with much arithmetic fills the processor's registers, if those are wider than usual.
    That would change the order of a sum, so only an adjoint does it if work items share a cell.
    """
    if sharing.unproved or not lowering.is_flat:
        return 1
    lanes, operations, scattered, used = lowering.lanes, 0, 0, []
    for statement, _ in nested(lowering.body):
        if isinstance(statement, Access):
            parts = lanes.split(statement.index[0])
            is_in_order = parts and parts[1].is_constant and parts[1].data in (0, 1)
            if not (is_in_order or lanes.is_reversed(statement)):
                scattered += 1
            elif not lanes.share(statement.value) or statement.writes:
                operations += 1
        used += statement.inputs()
    floats = [v for v in walk(used) if v.type.is_float and not lanes.share(v)]
    calls = sum(value.op in LIBRARY_CALLS for value in floats)
    operations += sum(bool(value.args) for value in floats) - calls
    if operations < _COST_OF_SCATTERING * (scattered + calls):
        return 1
    is_single = bool(floats) and all(value.type is Type.FLOAT32 for value in floats)
    width = _VECTOR_BYTES // (4 if is_single else 8)
    indices = lowering.indices
    row = loop_sizes(indices)[-1] if indices.geometry.static else _LONG_ROW
    is_wide = (
        register_bytes > _VECTOR_BYTES
        and operations >= _MANY_OPERATIONS
        and not (scattered or calls)
        and (indices.function.trusted or not sharing.contended)
        and (row >= _LONG_ROW or row % (2 * width) == 0)
    )
    return 2 * width if is_wide or operations < _FEWEST_OPERATIONS else width
