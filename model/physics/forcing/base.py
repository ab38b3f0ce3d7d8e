"""The base class of the hydrostatic model's forcing terms, and what a term can read.

A term is a source or sink of one field. It gives its tendency at a point, inside a kernel.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import namedtuple
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import on_grid
from undertow.model.grids.metrics import LevelMetrics


class ForcingContext(NamedTuple):
    """What a term can see: the field that it acts on, and the rest of the model."""

    field: Any
    rh: Any
    location: tuple[str, ...]
    time: Number
    state: Any  # a named tuple of fields
    locations: tuple[tuple[str, ...], ...]  # of those
    point: Any  # the class of `state`


@functools.cache
def state_class(names: tuple[str, ...]) -> Any:
    """One class for each set of names, so that a new model compiles nothing."""
    return namedtuple("State", names)


@dataclass(frozen=True)
class ForcingTerm:
    """Its parameters are named after the field that it acts on."""

    is_at_the_surface: ClassVar[bool] = False
    _inputs: ClassVar[tuple[str, ...]] = ()  # those that vary in space, and may in time

    def on(self, field: Field) -> Self:
        grid, location = field.grid, field.location
        if self.is_at_the_surface:
            grid, location = grid.surface, location[-2:]
        inputs = {key: on_grid(grid, location, getattr(self, key)) for key in self._inputs}
        return dataclasses.replace(self, **inputs)

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, forced: ForcingContext
    ) -> Number:
        raise NotImplementedError


def term_tendency(
    k: int, j: int, i: int, grid: LevelMetrics, term: ForcingTerm, forced: ForcingContext
) -> Number:
    return term.tendency(k, j, i, grid, forced)
