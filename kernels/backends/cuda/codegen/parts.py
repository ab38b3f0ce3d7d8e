"""The parts of a launch. One launch may run as several CUDA kernels, one for each part."""

from __future__ import annotations

from typing import NamedTuple

from undertow.kernels.backends.common.lowering import Constants
from undertow.kernels.compiler.analysis.indices import Geometry, Indices
from undertow.kernels.compiler.ir.nodes import Function
from undertow.kernels.compiler.passes.simplify import remove_dead_code


class Part(NamedTuple):
    """The IR and the geometry from which one CUDA kernel is generated."""

    indices: Indices
    constants: Constants  # the geometry's sizes and bounds, some of which the IR may already use

    @staticmethod
    def of(function: Function, geometry: Geometry, constants: Constants | None = None) -> Part:
        """Return the part for a function and a geometry, with its dead code removed."""
        indices = Indices(remove_dead_code(function), geometry)
        return Part(indices, constants or Constants(geometry.static))
