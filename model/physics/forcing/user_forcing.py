"""Forcing by a function that the user writes, which is compiled into a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from undertow.model.core.locations import Location
from undertow.model.core.parameters import constant, parameters_by_key
from undertow.model.core.types import Number
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import (
    FieldOrOperator,
    at,
    mean_x_c,
    mean_x_f,
    mean_y_c,
    mean_y_f,
)

from .base import ForcingContext, ForcingTerm


@dataclass(frozen=True)
class Forcing(ForcingTerm):
    """A source or sink that is computed by your own function, with named parameters.

    Pass it in the `forcing` of `HydrostaticModel`. Choose it when the tendency depends on the state
    in a way that `SurfaceFlux`, `SurfaceRestoring` and `Sponge` cannot express. A function without
    parameters can be passed directly, without this class. The term is stepped explicitly, and
    `max_stable_dt` does not account for it.

    Parameters
    ----------
    function : callable
        `function(x, y, z, t, state, **parameters)` returns the tendency at one point, in the
        field's units per second. It is compiled into a kernel, so it must be written in the kernel
        language. `x` and `y` are in m, or in degrees on a sphere. `z` is the height in m, and `t`
        is the model's time in s. `state` has the attributes `u`, `v`, `eta` and one for each
        tracer, all averaged to the point.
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
        _, along_y, along_x = target = context.location
        x = grid.x_f[i] if along_x == "face" else grid.x_c[i]
        y = grid.y_f[j] if along_y == "face" else grid.y_c[j]
        pairs = zip(context.state, context.locations, strict=True)
        state = context.state_type(
            *[at(k, j, i, grid, *_interpolation(source, target), f) for f, source in pairs]
        )
        return self.function(x, y, grid.z_c[k], context.time, state, **self.parameters)


def _interpolation(source: Location, target: Location) -> tuple[FieldOrOperator, ...]:
    """Return the averaging operators that take a field from one location to another."""
    along_y = (mean_y_f if target[-2] == "face" else mean_y_c,) if source[-2] != target[-2] else ()
    along_x = (mean_x_f if target[-1] == "face" else mean_x_c,) if source[-1] != target[-1] else ()
    return *along_y, *along_x
