"""Mesoscale eddies, after Gent and McWilliams (1990) and Redi (1982)."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from undertow.model.core.locations import CENTER, U_FACE, V_FACE, W_FACE
from undertow.model.core.parameters import NOT_NEGATIVE, POSITIVE, constant, host_value, parameter
from undertow.model.core.types import FieldLike, Floats, Number, State
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators import (
    gradient_x,
    gradient_y,
    gradient_z,
    is_interface,
    mean_x_c,
    mean_x_f,
    mean_y_c,
    mean_y_f,
    mean_z_c,
    mean_z_f,
)
from undertow.model.physics.protocol import diagnostic

# Beyond these squared slopes, each taper is exactly 0.
_CUT_OFFS = {"dm95": 1e8, "gkw91": 1e48}
_LEAST_DENSITY_GRADIENT = 1e-20  # kg m-4, which gives unstable water a huge slope
_NEUTRAL_SLOPE = 100.0  # where the water is exactly neutral


@dataclass(frozen=True)
class GentMcWilliams:
    """The effect on tracers of mesoscale eddies, for a grid that is too coarse to hold them.

    Eddies flatten density surfaces (Gent and McWilliams 1990) and mix tracers along them (Redi
    1982). Both are written as the skew flux of Griffies (1998), with the discretisation of MITgcm.
    The part of the vertical flux that is a plain diffusion is stepped implicitly. Pass it as a
    `closure` of `HydrostaticModel`, in place of `horizontal_diffusivity`.

    Parameters
    ----------
    diffusivity : float, array, callable or xarray.DataArray, default 1000
        The thickness diffusivity in m² s⁻¹, at cell centres. Give a field to make it a
        three-dimensional control. Among the model's parameters it is called `eddy_diffusivity`.
    isopycnal_diffusivity : float, array, callable or xarray.DataArray, optional
        Redi's diffusivity along density surfaces, in m² s⁻¹. By default it is `diffusivity`, and
        is not a parameter of its own. Give 0 for either to leave that scheme out.
    taper : {"dm95", "gkw91"}, default "dm95"
        How mixing fades where density surfaces are steep, as in the mixed layer. "dm95" multiplies
        it by `(1 + tanh((max_slope - s) / slope_width)) / 2` (Danabasoglu and McWilliams 1995),
        which is smooth and so suits gradients. "gkw91" multiplies it by `min(1, max_slope² / s²)`
        (Gerdes, Köberle and Willebrand 1991).
    max_slope : float, optional
        The slope at which the taper acts. The default is 0.004 for "dm95" and 0.01 for "gkw91".
    slope_width : float, default 0.001
        The range of slopes over which "dm95" fades.
    min_diffusivity : float, default 50
        The horizontal diffusivity that remains where the taper has acted, in m² s⁻¹.

    Raises
    ------
    ValueError
        If the taper is unknown, or a slope is not positive.

    Examples
    --------
    >>> from undertow.model import GentMcWilliams
    >>> eddies = GentMcWilliams(lambda lon, lat, z: 300 + 1200 * np.exp(z / 1000))
    """

    diffusivity: FieldLike = parameter(
        "m2 s-1",
        "eddy diffusivity",
        NOT_NEGATIVE,
        name="eddy_diffusivity",
        location=CENTER,
        default=1000.0,
    )
    _: KW_ONLY
    isopycnal_diffusivity: FieldLike = parameter(
        "m2 s-1", "isopycnal diffusivity", NOT_NEGATIVE, location=CENTER, default=None
    )
    taper: str = constant(default="dm95")
    max_slope: Number = parameter("1", "slope at which eddy mixing fades", POSITIVE, default=None)
    slope_width: float = constant(default=0.001)
    min_diffusivity: float = constant(default=50.0)

    def __post_init__(self) -> None:
        if self.taper not in _CUT_OFFS:
            raise ValueError(f"taper must be 'dm95' or 'gkw91', not {self.taper!r}")
        if not (0 < self.slope_width < math.inf and 0 <= self.min_diffusivity < math.inf):
            raise ValueError(
                "slope_width must be positive, and min_diffusivity must not be negative"
            )
        if self.max_slope is None:
            vars(self)["max_slope"] = 0.004 if self.taper == "dm95" else 0.01

    @property
    def _redi(self) -> FieldLike:
        return (
            self.diffusivity if self.isopycnal_diffusivity is None else self.isopycnal_diffusivity
        )

    def _taper(self, slope_x: Number, slope_y: Number) -> Number:
        squared = slope_x**2 + slope_y**2
        if self.taper == "gkw91":
            factor = self.max_slope**2 / squared if squared > self.max_slope**2 else 1.0
        else:
            # This is (1 + tanh(-x / 2)) / 2, and costs a third as much.
            x = (math.sqrt(squared) - self.max_slope) * (2 / self.slope_width)
            factor = 1 / (1 + math.exp(min(x, 80))) if squared > 0 else 1.0
        return factor if squared < _CUT_OFFS[self.taper] else 0

    @diagnostic("1", "eastward slope of density surfaces", W_FACE)
    def isopycnal_slope_x(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        """Return the eastward slope on a top face."""
        gradient = mean_z_f(k, j, i, grid, mean_x_c, gradient_x, state.buoyancy)
        slope = _slope(gradient, state.stratification[k, j, i], state)
        return slope if is_interface(k, j, i, grid) else 0

    @diagnostic("1", "northward slope of density surfaces", W_FACE)
    def isopycnal_slope_y(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        """Return the northward slope on a top face."""
        gradient = mean_z_f(k, j, i, grid, mean_y_c, gradient_y, state.buoyancy)
        slope = _slope(gradient, state.stratification[k, j, i], state)
        return slope if is_interface(k, j, i, grid) else 0

    @diagnostic("1", "taper of eddy mixing on top faces", W_FACE)
    def eddy_taper(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        """Return the taper on a top face."""
        return self._taper(state.isopycnal_slope_x[k, j, i], state.isopycnal_slope_y[k, j, i])

    @diagnostic("1", "taper of eddy mixing on western faces", U_FACE)
    def eddy_taper_u(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        """Return the taper on a western face."""
        return self._taper(*_slopes_at_u(k, j, i, grid, state))

    @diagnostic("1", "taper of eddy mixing on southern faces", V_FACE)
    def eddy_taper_v(self, k: int, j: int, i: int, grid: LevelMetrics, state: State) -> Number:
        """Return the taper on a southern face."""
        return self._taper(*_slopes_at_v(k, j, i, grid, state))

    def flux_x(self, k: int, j: int, i: int, grid: LevelMetrics, state: State, name: str) -> Number:
        """Return the eastward flux of the tracer `name` through a western face."""
        here, c, taper = (k, j, i, grid), getattr(state, name), state.eddy_taper_u[k, j, i]
        redi = mean_x_f(*here, self._redi)
        flux = -max(redi * taper, self.min_diffusivity) * gradient_x(*here, c)
        if self.isopycnal_diffusivity is not None:  # or else the two cross terms cancel
            cross = (
                (redi - mean_x_f(*here, self.diffusivity)) * taper * _slopes_at_u(*here, state)[0]
            )
            flux -= cross * mean_x_f(*here, mean_z_c, gradient_z, c)
        return flux

    def flux_y(self, k: int, j: int, i: int, grid: LevelMetrics, state: State, name: str) -> Number:
        """Return the northward flux of the tracer `name` through a southern face."""
        here, c, taper = (k, j, i, grid), getattr(state, name), state.eddy_taper_v[k, j, i]
        redi = mean_y_f(*here, self._redi)
        flux = -max(redi * taper, self.min_diffusivity) * gradient_y(*here, c)
        if self.isopycnal_diffusivity is not None:
            cross = (
                (redi - mean_y_f(*here, self.diffusivity)) * taper * _slopes_at_v(*here, state)[1]
            )
            flux -= cross * mean_y_f(*here, mean_z_c, gradient_z, c)
        return flux

    def flux_z(self, k: int, j: int, i: int, grid: LevelMetrics, state: State, name: str) -> Number:
        """Return the explicit part of the upward flux of the tracer `name` through a top face."""
        here, c = (k, j, i, grid), getattr(state, name)
        both = mean_z_f(*here, self._redi) + mean_z_f(*here, self.diffusivity)
        along_x = state.isopycnal_slope_x[k, j, i] * mean_z_f(*here, mean_x_c, gradient_x, c)
        along_y = state.isopycnal_slope_y[k, j, i] * mean_z_f(*here, mean_y_c, gradient_y, c)
        return -both * state.eddy_taper[k, j, i] * (along_x + along_y)

    def vertical_diffusivity(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State
    ) -> Number:
        """Return the vertical part of the diffusion along density surfaces, on a top face."""
        squared = state.isopycnal_slope_x[k, j, i] ** 2 + state.isopycnal_slope_y[k, j, i] ** 2
        taper = state.eddy_taper[k, j, i]
        return mean_z_f(k, j, i, grid, self._redi) * taper * squared if taper > 0 else 0

    def eddy_streamfunction(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State
    ) -> Number:
        """Return the northward eddy transport above a top face, for each metre of width."""
        tapered = state.eddy_taper[k, j, i] * state.isopycnal_slope_y[k, j, i]
        return mean_z_f(k, j, i, grid, self.diffusivity) * tapered

    def damping_rate(self, grid: Grid) -> Floats:
        """Return the rate at which the explicit diffusion damps the shortest waves, in s⁻¹."""
        rates = (
            np.maximum(host_value(self._redi), self.min_diffusivity) * grid.wavenumbers_squared()
        )
        return np.where(grid.is_wet(), rates, 0)


def _slope(buoyancy_gradient: Number, stratification: Number, state: State) -> Number:
    """Return the slope of a density surface, from the horizontal and the vertical gradient."""
    if stratification == 0:
        return -_NEUTRAL_SLOPE * np.sign(buoyancy_gradient)
    least = _LEAST_DENSITY_GRADIENT * state.gravity / state.reference_density
    return -buoyancy_gradient * (1 / max(stratification, least))


def _slopes_at_u(k: int, j: int, i: int, grid: LevelMetrics, state: State) -> list[Number]:
    here, b = (k, j, i, grid), state.buoyancy
    gradients = gradient_x(*here, b), mean_x_f(*here, mean_y_c, gradient_y, b)
    stratification = mean_x_f(*here, mean_z_c, state.stratification)
    return [_slope(gradient, stratification, state) for gradient in gradients]


def _slopes_at_v(k: int, j: int, i: int, grid: LevelMetrics, state: State) -> list[Number]:
    here, b = (k, j, i, grid), state.buoyancy
    gradients = mean_y_f(*here, mean_x_c, gradient_x, b), gradient_y(*here, b)
    stratification = mean_y_f(*here, mean_z_c, state.stratification)
    return [_slope(gradient, stratification, state) for gradient in gradients]
