"""The base class of the hydrostatic model's forcing terms, and what a term can read."""

from __future__ import annotations

import dataclasses
import functools
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from undertow.kernels.extend import KernelArray
from undertow.model.core.locations import Location
from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import on_grid
from undertow.model.grids.metrics import LevelMetrics


class ForcingContext(NamedTuple):
    """The context holds what a forcing term can read: the forced field and the model's state."""

    field: KernelArray
    rh: KernelArray  # the reciprocal thickness at the field's points, which is 0 on land
    location: Location  # of `field`
    time: Number
    state: tuple[KernelArray, ...]  # a named tuple of all the prognostic fields
    locations: tuple[Location, ...]  # of the fields in `state`
    state_type: Callable[..., tuple[Number, ...]]  # the class of `state`


@functools.cache
def state_class(names: tuple[str, ...]) -> Callable[..., tuple[Any, ...]]:
    """Return a named tuple class with these fields.

    It is cached because kernels are compiled for each class, so a new model with the same fields
    compiles nothing.
    """
    return namedtuple("State", names)


@dataclass(frozen=True)
class ForcingTerm:
    """A forcing term is a source or sink of one field of `HydrostaticModel`.

    A subclass defines `tendency`. The names of its parameters may contain `{key}`, which stands for
    the name of the forced field.
    """

    is_at_the_surface: ClassVar[bool] = False  # whether it acts only on the top level
    _inputs: ClassVar[tuple[str, ...]] = ()  # the attributes that become fields or time series

    def on(self, field: Field) -> Self:
        """Return a copy whose inputs are fields on the grid. A model calls this when it is built.

        Parameters
        ----------
        field : Field
            The field that the term forces. The inputs are placed at its location.

        Returns
        -------
        ForcingTerm
            The copy.
        """
        grid, location = field.grid, field.location
        if self.is_at_the_surface:
            grid, location = grid.surface, location[-2:]
        inputs = {key: on_grid(grid, location, getattr(self, key)) for key in self._inputs}
        return dataclasses.replace(self, **inputs)

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, context: ForcingContext
    ) -> Number:
        """Return this term's contribution to the tendency at one point. Kernels call this.

        Parameters
        ----------
        k, j, i : int
            The level, row and column of the point.
        grid : LevelMetrics
            The metrics of the grid.
        context : ForcingContext
            The forced field, the time and the state of the model.

        Returns
        -------
        float
            The tendency, in the field's units per second.
        """
        raise NotImplementedError


def term_tendency(
    k: int, j: int, i: int, grid: LevelMetrics, term: ForcingTerm, context: ForcingContext
) -> Number:
    """Return `term.tendency` at a point, with the signature of an operator."""
    return term.tendency(k, j, i, grid, context)
