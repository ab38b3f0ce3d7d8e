"""One launch may take several kernels, each a part of it."""

from __future__ import annotations

from typing import NamedTuple

from ...compiler.indices import Geometry, Indices
from ...compiler.ir import Function
from ...compiler.passes import remove_dead_code
from ..lowering import Constants


class Part(NamedTuple):
    indices: Indices
    constants: Constants  # of its geometry, which the IR may already use

    @staticmethod
    def of(function: Function, geometry: Geometry, constants: Constants | None = None) -> Part:
        indices = Indices(remove_dead_code(function), geometry)
        return Part(indices, constants or Constants(geometry.static))
