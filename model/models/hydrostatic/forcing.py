"""Sources and sinks of a field. Each gives its tendency at a point, inside a kernel."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from undertow.model.core.parameters import NOT_NEGATIVE, constant, parameter, parameters_by_key
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import on_grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import Number, at, mean_x_c, mean_x_f, mean_y_c, mean_y_f


class Forced(NamedTuple):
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
class Term:
    """Its parameters are named after the field that it acts on."""

    is_at_the_surface: ClassVar[bool] = False
    _inputs: ClassVar[tuple[str, ...]] = ()  # those that vary in space, and may in time

    def on(self, field: Field) -> Self:
        grid, location = field.grid, field.location
        if self.is_at_the_surface:
            grid, location = grid.surface, location[-2:]
        inputs = {key: on_grid(grid, location, getattr(self, key)) for key in self._inputs}
        return dataclasses.replace(self, **inputs)

    def tendency(self, k: int, j: int, i: int, grid: LevelMetrics, forced: Forced) -> Number:
        raise NotImplementedError


@dataclass(frozen=True)
class SurfaceFlux(Term):
    """An upward flux through the surface, in the field's units times m s-1."""

    is_at_the_surface = True
    _inputs = ("flux",)

    flux: Any = parameter("{units} m s-1", "upward flux of {key}", name="{key}_flux", forcing=True)

    def tendency(self, k: int, j: int, i: int, grid: LevelMetrics, forced: Forced) -> Number:
        return -self.flux[j, i] * forced.rh[k, j, i]


@dataclass(frozen=True)
class _Restoring(Term):
    _inputs = "target", "rate"

    target: Any
    rate: Any

    def tendency(self, k: int, j: int, i: int, grid: LevelMetrics, forced: Forced) -> Number:
        target, rate = at(k, j, i, grid, self.target), at(k, j, i, grid, self.rate)
        return rate * (target - forced.field[k, j, i])


@dataclass(frozen=True)
class SurfaceRestoring(_Restoring):
    """Draws the top level towards a `target`, at a `rate` in s-1."""

    is_at_the_surface = True

    target: Any = parameter(
        "{units}", "target of {key} at the surface", name="{key}_surface_target", forcing=True
    )
    rate: Any = parameter(
        "s-1", "surface restoring of {key}", NOT_NEGATIVE, name="{key}_surface_rate", forcing=True
    )


@dataclass(frozen=True)
class Sponge(_Restoring):
    """Draws every level towards a `target`, at a `rate` in s-1 that is 0 outside the sponge."""

    target: Any = parameter(
        "{units}", "target of {key} in the sponge", name="{key}_sponge_target", forcing=True
    )
    rate: Any = parameter(
        "s-1",
        "restoring of {key} in the sponge",
        NOT_NEGATIVE,
        name="{key}_sponge_rate",
        forcing=True,
    )


@dataclass(frozen=True)
class Forcing(Term):
    """The tendency `function(x, y, z, t, state, **parameters)`, which is compiled as a kernel is.

    `state` has `u`, `v`, `eta` and each tracer at the point. `parameters` are numbers, and become
    the model's under their names.
    """

    function: Callable[..., Any] = constant()
    parameters: dict[str, Any] = parameters_by_key(
        lambda _: ("1", "parameter of a forcing"), default_factory=dict
    )

    def tendency(self, k: int, j: int, i: int, grid: LevelMetrics, forced: Forced) -> Number:
        _, along_y, along_x = to = forced.location
        x = grid.x_f[i] if along_x == "face" else grid.x_c[i]
        y = grid.y_f[j] if along_y == "face" else grid.y_c[j]
        pairs = zip(forced.state, forced.locations, strict=True)
        state = forced.point(*[at(k, j, i, grid, *_means(where, to), f) for f, where in pairs])
        return self.function(x, y, grid.z_c[k], forced.time, state, **self.parameters)


def _means(source: tuple[str, ...], target: tuple[str, ...]) -> tuple[Any, ...]:
    """The operators that take a field from one location to another."""
    along_y = (mean_y_f if target[-2] == "face" else mean_y_c,) if source[-2] != target[-2] else ()
    along_x = (mean_x_f if target[-1] == "face" else mean_x_c,) if source[-1] != target[-1] else ()
    return *along_y, *along_x


def term_tendency(k: int, j: int, i: int, grid: LevelMetrics, term: Term, forced: Forced) -> Number:
    return term.tendency(k, j, i, grid, forced)


def surface_input(
    k: int, j: int, i: int, grid: LevelMetrics, rh: Any, flux: Any, *divisors: Number
) -> Number:
    """A flux enters the top level."""
    return flux[j, i] * rh[k, j, i] * (1 / math.prod(divisors))
