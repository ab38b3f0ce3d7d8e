"""Forcing by a function that the user writes, which is compiled into a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from undertow.model.core.locations import Location
from undertow.model.core.parameters import constant, parameters_by_key
from undertow.model.core.types import Number, State
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import (
    FieldOrOperator,
    at,
    mean_x_c,
    mean_x_f,
    mean_y_c,
    mean_y_f,
)
from undertow.model.operators.vertical import mean_z_c, mean_z_f


@dataclass(frozen=True)
class Forcing:
    """A source or sink that is computed by your own function, with named parameters.

    Pass it in the `forcing` of `HydrostaticModel`, `ShallowWaterModel` or `PrimitiveEquationModel`.
    Choose it when the tendency depends on the state at one point. A function without parameters can
    be passed directly, without this class. For a tendency that reads neighbouring cells, write a
    class with a method `tendency`. The term is stepped explicitly, and `max_stable_dt` does not
    account for it.

    Parameters
    ----------
    function : callable
        `function(x, y, z, t, state, **parameters)` returns the tendency at one point, in the
        field's units per second. It is compiled into a kernel, so it must be written in the kernel
        language. `x` and `y` are in m, or in degrees on a sphere. `z` is the height in m, or sigma
        in the atmosphere, and `t` is the model's time in s. `state` has the attributes `u`, `v` and
        one for each other prognostic field, such as `eta` or a tracer, all averaged to the point.
    parameters : dict of str to float, optional
        Numbers that are passed to the function by keyword. Each becomes a parameter of the model
        under its name, so it can be differentiated and tuned. By default there are none.

    Examples
    --------
    >>> from undertow.model import Forcing
    >>> def decay(x, y, z, t, state, decay_rate):
    ...     return -decay_rate * state.dye
    >>> forcing = {"dye": Forcing(decay, {"decay_rate": 1e-6})}
    """

    function: Callable[..., Number] = constant()
    parameters: dict[str, Number] = parameters_by_key(
        lambda _: ("1", "parameter of a forcing"), default_factory=dict
    )

    def tendency(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State, name: str
    ) -> Number:
        """Return this term's part of the tendency of the field `name`, at one point."""
        target = getattr(state.locations, name)
        x = grid.x_f[i] if target[-1] == "face" else grid.x_c[i]
        y = grid.y_f[j] if target[-2] == "face" else grid.y_c[j]
        z = grid.z_c[k] if len(target) == 3 else 0.0
        pairs = zip(state, state.locations, strict=False)
        values = [at(k, j, i, grid, *_interpolation(source, target), f) for f, source in pairs]
        here = type(state.locations)(*values)
        return self.function(x, y, z, state.time, here, **self.parameters)


def _interpolation(source: Location, target: Location) -> tuple[FieldOrOperator, ...]:
    """Return the averaging operators that take a field from one location to another."""
    means = (mean_x_c, mean_x_f), (mean_y_c, mean_y_f), (mean_z_c, mean_z_f)
    axes = zip(source[::-1], target[::-1], means, strict=False)
    return tuple([mean[wanted == "face"] for given, wanted, mean in axes if given != wanted])[::-1]
