"""The CD scheme for the Coriolis force (Adcroft, Hill and Marshall 1999)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.locations import CENTER, U_FACE, V_FACE
from undertow.model.core.parameters import POSITIVE, parameter
from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators import delta_x_f, delta_y_f, mean_x_c, mean_x_f, mean_y_c, mean_y_f


@dataclass(frozen=True)
class CDScheme:
    """A Coriolis force that sees the shortest waves, by keeping a D grid beside the C grid.

    The C grid averages four points to find the Coriolis force, so a wave two cells long feels none.
    Where the grid is coarser than the deformation radius, the adjoint excites that wave, and a map
    of the sensitivity to wind stress changes sign on every row. This scheme (Adcroft, Hill and
    Marshall 1999) also steps each component of the velocity at the other's points, and takes the
    Coriolis force from those. Pass it as the `coriolis_scheme` of `HydrostaticModel`.

    Parameters
    ----------
    coupling_time : float, default 321428
        The time in s over which the second grid relaxes to the average of the first. The default,
        3.7 days, is that of MITgcm's global tutorials. One time step or less gives the plain C grid
        back. Among the model's parameters it is called `cd_coupling_time`.

    Examples
    --------
    >>> from undertow.model import CDScheme
    >>> scheme = CDScheme()
    """

    coupling_time: Number = parameter(
        "s", "coupling time of the CD scheme", POSITIVE, name="cd_coupling_time", default=321428.0
    )


#: The fields that the scheme keeps from step to step. `v_at_u` and `u_at_v` are the D grid.
HISTORY = {
    "v_at_u": U_FACE,
    "u_at_v": V_FACE,
    "u_before": U_FACE,
    "v_before": V_FACE,
    "eta_before": CENTER,
}


def _across(k: int, j: int, i: int, grid: LevelMetrics, name: str, field: KernelArray) -> Number:
    """Return the mean at a point of `u` or `v` of the four points of the other around it."""
    means = (mean_x_f, mean_y_c) if name == "u" else (mean_y_f, mean_x_c)
    return means[0](k, j, i, grid, means[1], field)


@kernel
def extrapolate(out: KernelArray, now: KernelArray, before: KernelArray, weight: Number) -> None:
    """Extrapolate a field to the middle of the step, and keep it as the one before the next."""
    out[index()] = now[index()] + weight * (now[index()] - before[index()])
    before[index()] = now[index()]


@kernel
def accelerate(
    acceleration: KernelArray,
    G: KernelArray,
    previous: KernelArray,
    eta: KernelArray,
    grid: LevelMetrics,
    name: str,
    gravity: Number,
    weight: Number,
) -> None:
    """Replace `G` by its extrapolation, and add the slope of `eta` to that for the acceleration."""
    k, j, i = index()
    is_open = (grid.rh_u if name == "u" else grid.rh_v)[k, j, i] > 0
    tendency = G[k, j, i] if is_open else 0
    G[k, j, i] = extrapolated = tendency + weight * (tendency - previous[k, j, i])
    previous[k, j, i] = tendency
    if name == "u":
        slope = delta_x_f(k, j, i, grid, eta) * (1 / grid.dx_c[j])
    else:
        slope = delta_y_f(k, j, i, grid, eta) * (1 / grid.dy)
    acceleration[k, j, i] = extrapolated - gravity * slope if is_open else 0


@kernel
def rotate(
    velocity: KernelArray,
    companion: KernelArray,
    inputs: tuple[KernelArray, ...],
    grid: LevelMetrics,
    name: str,
    coupling_time: Number,
    dt: Number,
    last_dt: Number,
) -> None:
    """Step one component on the C grid, and its `companion`, the other one, at the same points."""
    k, j, i = index()
    G, own, other, other_acceleration, rows = inputs
    f = rows[j] if name == "u" else -0.5 * (rows[j - 1] + rows[j])
    mean, kept = _across(k, j, i, grid, name, other), max(1 - dt / coupling_time, 0)
    # With no step before this one, the D grid starts as the average of the C grid.
    start = mean if last_dt == 0 else companion[k, j, i]
    stepped = start + dt * (_across(k, j, i, grid, name, other_acceleration) - f * own[k, j, i])
    is_open = (grid.rh_u if name == "u" else grid.rh_v)[k, j, i] > 0
    # As a difference, so that the gradient by `coupling_time` is not that of two large sums.
    companion[k, j, i] = new = mean + kept * (stepped - mean) if is_open else 0
    velocity[k, j, i] += dt * (G[k, j, i] + f * new)


def step_momentum(
    scheme: CDScheme,
    grid: Grid,
    fields: Mapping[str, Field],
    tendencies: Mapping[str, Array],
    history: Mapping[str, Field],
    f: Array | None,
    numbers: tuple[Number, Number, Number, Number],
) -> None:
    """Advance `u` and `v` by Adams-Bashforth, given their `tendencies` without the Coriolis force.

    `history` holds `HISTORY` and the previous tendencies, as "u" and "v". `f` is the Coriolis
    parameter by row, and `numbers` holds gravity, this step, the last and the weight of
    extrapolation.
    """
    (gravity, dt, last_dt, weight), arch, metrics = numbers, grid.arch, grid.metrics
    middle, accelerations = {}, {}
    for name in ("u", "v", "eta"):
        field = fields[name]
        middle[name] = out = arch.zeros(field.shape, grid.dtype, field.halo)
        launch(arch, None, field.shape, extrapolate, out, field, history[f"{name}_before"], weight)
    fill_halos(grid.surface, middle["eta"])
    for name in "uv":
        accelerations[name] = out = arch.zeros(grid.shape, grid.dtype, grid.halo)
        args: tuple[object, ...] = (
            tendencies[name],
            history[name],
            middle["eta"],
            metrics,
            name,
            gravity,
            weight,
        )
        launch(arch, grid, "xyz", accelerate, out, *args)
    fill_halos(grid, middle["u"], middle["v"], *accelerations.values())
    for name, other in (("u", "v"), ("v", "u")):
        inputs = tendencies[name], middle[name], middle[other], accelerations[other], f
        args = inputs, metrics, name, scheme.coupling_time, dt, last_dt
        launch(arch, grid, "xyz", rotate, fields[name], history[f"{other}_at_{name}"], *args)
