"""One launch may take several kernels, each a part of it."""

from __future__ import annotations

from typing import NamedTuple

from undertow.kernels.backends.common.lowering import Constants
from undertow.kernels.compiler.analysis.indices import Geometry, Indices
from undertow.kernels.compiler.ir.nodes import Function
from undertow.kernels.compiler.passes.simplify import remove_dead_code


class Part(NamedTuple):
    indices: Indices
    constants: Constants  # of its geometry, which the IR may already use

    @staticmethod
    def of(function: Function, geometry: Geometry, constants: Constants | None = None) -> Part:
        indices = Indices(remove_dead_code(function), geometry)
        return Part(indices, constants or Constants(geometry.static))
