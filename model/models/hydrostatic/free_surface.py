"""The two schemes for the free surface, whose waves are far faster than the rest of the flow.

Each builds a `Corrector` for a run, which advances `eta` and returns the barotropic correction: the
velocity that the slope of the surface adds at every level. In this module, a flow is integrated
over the depth, and `g_dt` is gravity times a time step.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from undertow.kernels import index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.parameters import constant, host_value
from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.models.terms import Term
from undertow.model.operators.horizontal import (
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    times_dx_f,
)
from undertow.model.operators.transports import Flow
from undertow.model.solvers.helmholtz import check_sweep_count, helmholtz_solver

#: A function `correct(eta, before, after, dt)`. The implicit scheme is given None for `before`.
Corrector: TypeAlias = Callable[[Field, Any, Flow, Number], Flow]

_COURANT = 0.7  # of surface waves in a substep, when the number of substeps is automatic
_MIN_SUBSTEPS = 8


def _zeros(grid: Grid) -> Any:
    return grid.arch.zeros(grid.shape[-2:], grid.dtype, grid.halo[-2:])


def _divergence(j: int, i: int, grid: LevelMetrics, U: Term, V: Term) -> Number:
    """Return a column's net outflow in m³ s⁻¹, from the flow `(U, V)`."""
    along_x = grid.dy * delta_x_c(0, j, i, grid, *U)
    return along_x + delta_y_c(0, j, i, grid, times_dx_f, *V)


def _correction_x(
    k: int, j: int, i: int, grid: LevelMetrics, eta: KernelArray, g_dt: Number
) -> Number:
    """Return the change in u that the slope of `eta` causes."""
    return delta_x_f(k, j, i, grid, eta) * (-g_dt / grid.dx_c[j])


def _correction_y(
    k: int, j: int, i: int, grid: LevelMetrics, eta: KernelArray, g_dt: Number
) -> Number:
    return delta_y_f(k, j, i, grid, eta) * (-g_dt / grid.dy)


def _corrected_x(
    k: int, j: int, i: int, grid: LevelMetrics, U: KernelArray, eta: KernelArray, g_dt: Number
) -> Number:
    return U[j, i] + grid.depth_u[j, i] * _correction_x(k, j, i, grid, eta, g_dt)


def _corrected_y(
    k: int, j: int, i: int, grid: LevelMetrics, V: KernelArray, eta: KernelArray, g_dt: Number
) -> Number:
    return V[j, i] + grid.depth_v[j, i] * _correction_y(k, j, i, grid, eta, g_dt)


def _volume_change(
    j: int, i: int, grid: LevelMetrics, flow: Flow, eta: KernelArray, g: Number, dt: Number
) -> Number:
    """Return the volume that a column gains, if the slope of `eta` acts on the flow first."""
    U, V = (_corrected_x, flow.u, eta, g * dt), (_corrected_y, flow.v, eta, g * dt)
    return -dt * _divergence(j, i, grid, U, V)


@kernel
def compute_residual(
    residual: KernelArray, grid: LevelMetrics, flow: Flow, eta: KernelArray, g: Number, dt: Number
) -> None:
    """Compute the right-hand side of the Helmholtz equation for the change in `eta`."""
    j, i = index()
    residual[j, i] = _volume_change(j, i, grid, flow, eta, g, dt)


@kernel
def finish_implicit_step(
    eta: KernelArray,
    correction: Flow,
    grid: LevelMetrics,
    flow: Flow,
    solved: KernelArray,
    g: Number,
    dt: Number,
) -> None:
    """Store the barotropic correction from the `solved` height, and advance `eta`.

    `eta` is recomputed from the corrected flow, so volume is conserved at any solver tolerance.
    """
    j, i = index()
    eta[j, i] += _volume_change(j, i, grid, flow, solved, g, dt) * (1 / grid.area_c[j])
    correction.u[j, i] = _correction_x(0, j, i, grid, solved, g * dt)
    correction.v[j, i] = _correction_y(0, j, i, grid, solved, g * dt)


@dataclass(frozen=True)
class ImplicitFreeSurface:
    """A free surface that is stepped by backward Euler, the default of `HydrostaticModel`.

    Each step solves a two-dimensional Helmholtz equation by Chebyshev iteration::

        eta' - g dt² div(H grad(eta')) = eta - dt div(M)

    Here `H` is the depth and `M` is the depth-integrated flow. The scheme is stable at any time
    step, and strongly damps the surface gravity waves that the step does not resolve. Choose it for
    the slow circulation, or to compare with MITgcm. `SplitExplicitFreeSurface` needs no solver.

    Parameters
    ----------
    tolerance : float, default 1e-8
        The relative accuracy of the change in height, between 0 and 1. A larger value takes fewer
        iterations. Volume is conserved at any tolerance. Gradients are exact too, except that with
        respect to `gravity`, which is accurate to the tolerance.

    Raises
    ------
    ValueError
        If the tolerance is out of range.

    Examples
    --------
    >>> from undertow.model import ImplicitFreeSurface
    >>> surface = ImplicitFreeSurface(tolerance=1e-4)
    """

    tolerance: float = constant(default=1e-8)

    def __post_init__(self) -> None:
        if not 0 < self.tolerance < 1:
            raise ValueError(f"tolerance must be between 0 and 1, not {self.tolerance}")

    def corrector(self, grid: Grid, gravity: Number, max_dt: float) -> Corrector:
        """Build the function that advances the surface in each step. The model calls this.

        Parameters
        ----------
        grid : Grid
            The grid of the model.
        gravity : float
            The gravitational acceleration in m s⁻².
        max_dt : float
            The longest step of the run, in s.

        Returns
        -------
        callable
            `correct(eta, before, after, dt)` advances `eta` in place, and returns the barotropic
            correction to `u` and `v`. `before` and `after` are the depth-integrated flow at the
            start of the step and after every force except the slope of the surface.
        """
        solve = helmholtz_solver(
            grid, float(host_value(gravity)) * (max_dt * max_dt), self.tolerance
        )
        arch, surface, metrics = grid.arch, grid.surface, grid.metrics

        def correct(eta: Field, before: Flow | None, after: Flow, dt: Number) -> Flow:
            residual, solved = arch.zeros(surface.shape, grid.dtype), _zeros(grid)
            launch(
                arch, surface, "xy", compute_residual, residual, metrics, after, eta, gravity, dt
            )
            np.add(eta, solve(residual, dt * dt * gravity), out=solved)
            fill_halos(surface, solved)
            correction = Flow(*(arch.zeros(surface.shape, grid.dtype) for _ in range(2)))
            args = eta, correction, metrics, after, solved, gravity, dt
            launch(arch, surface, "xy", finish_implicit_step, *args)
            return correction

        return correct


@kernel
def substep_height(
    eta: KernelArray,
    mean: KernelArray,
    grid: LevelMetrics,
    flow: Flow,
    dt: Number,
    fraction: float,
    weight: float,
) -> None:
    """Advance `eta` by a `fraction` of the step, and add it with a `weight` to its `mean`."""
    j, i = index()
    eta[j, i] -= _divergence(j, i, grid, (flow.u,), (flow.v,)) * (dt * fraction / grid.area_c[j])
    mean[j, i] += weight * eta[j, i]


@kernel
def substep_flow(
    flow: Flow,
    mean: Flow,
    grid: LevelMetrics,
    eta: KernelArray,
    slow: tuple[Flow, Flow],
    g_dt: Number,
    fraction: float,
    weight: float,
) -> None:
    """Advance the flow by a `fraction` of the step, and add it with a `weight` to its `mean`.

    `slow` is the flow before and after all the other forces, whose effect is spread over the step.
    """
    (j, i), (before, after) = index(), slow
    for n, corrected in enumerate((_corrected_x, _corrected_y)):
        new = corrected(0, j, i, grid, flow[n], eta, g_dt * fraction)
        flow[n][j, i] = new = new + fraction * (after[n][j, i] - before[n][j, i])
        mean[n][j, i] += weight * new


@kernel
def finish_split_step(mean: Flow, grid: LevelMetrics, after: Flow) -> None:
    """Replace the `mean` flow by the velocity correction that takes `after` to that mean."""
    j, i = index()
    for n, depth in enumerate((grid.depth_u[j, i], grid.depth_v[j, i])):
        mean[n][j, i] = (mean[n][j, i] - after[n][j, i]) / depth if depth > 0 else 0


@dataclass(frozen=True)
class SplitExplicitFreeSurface:
    """A free surface that is stepped explicitly, in many short substeps within each time step.

    The height and the depth-integrated flow take forward-backward substeps that resolve surface
    gravity waves. These run about half a step past the new time, and are averaged with the weights
    of Shchepetkin and McWilliams (2005). The average removes the waves that the long step cannot
    follow, and damps longer ones less than `ImplicitFreeSurface` does. So choose this scheme when
    surface waves matter, as in a seiche.

    Parameters
    ----------
    substeps : int, optional
        The number of substeps in the length of one time step, from 8 to 100,000. A fixed number
        limits the time step. By default it is the fewest that keep the Courant number of surface
        waves at about 0.7 or less, and at least 8.

    Raises
    ------
    ValueError
        If `substeps` is not an integer in that range.

    Examples
    --------
    >>> from undertow.model import SplitExplicitFreeSurface
    >>> surface = SplitExplicitFreeSurface(substeps=30)
    """

    substeps: int | None = constant(default=None)

    def __post_init__(self) -> None:
        count = self.substeps
        if count is not None and not (isinstance(count, Integral) and count >= _MIN_SUBSTEPS):
            raise ValueError(f"substeps must be None, or {_MIN_SUBSTEPS} or more, not {count!r}")
        check_sweep_count(count or 0)

    def max_stable_dt(self, grid: Grid, gravity: Number) -> float:
        """Return the longest time step for which the substeps are stable.

        Parameters
        ----------
        grid : Grid
            The grid of the model.
        gravity : float
            The gravitational acceleration in m s⁻².

        Returns
        -------
        float
            The time step in s. It is infinite if the number of substeps is chosen automatically.
        """
        if self.substeps is None:
            return math.inf
        return 1 / (_averaging_weights(self.substeps)[1] * _wave_rate(grid, gravity))

    def corrector(self, grid: Grid, gravity: Number, max_dt: float) -> Corrector:
        """Build the function that advances the surface in each step. The model calls this.

        Parameters
        ----------
        grid : Grid
            The grid of the model.
        gravity : float
            The gravitational acceleration in m s⁻².
        max_dt : float
            The longest step of the run, in s.

        Returns
        -------
        callable
            `correct(eta, before, after, dt)` advances `eta` in place, and returns the barotropic
            correction to `u` and `v`. `before` and `after` are the depth-integrated flow at the
            start of the step and after every force except the slope of the surface.
        """
        needed = math.ceil(max_dt * _wave_rate(grid, gravity) / _COURANT)
        check_sweep_count(self.substeps or needed)
        weights, fraction = _averaging_weights(self.substeps or max(needed, _MIN_SUBSTEPS))
        arch, surface, metrics = grid.arch, grid.surface, grid.metrics

        def correct(eta: Field, before: Flow, after: Flow, dt: Number) -> Flow:
            height, flow = eta.copy(), Flow(before.u.copy(), before.v.copy())
            mean, g_dt = Flow(_zeros(grid), _zeros(grid)), dt * gravity
            eta[...] = 0.0
            for weight in weights:
                args: tuple[object, ...] = height, eta, metrics, flow, dt, fraction, weight
                launch(arch, surface, "xy", substep_height, *args)
                fill_halos(surface, height)
                args = flow, mean, metrics, height, (before, after), g_dt, fraction, weight
                launch(arch, surface, "xy", substep_flow, *args)
                fill_halos(surface, flow.u, flow.v)
            launch(arch, surface, "xy", finish_split_step, mean, metrics, after)
            return mean

        return correct


def _wave_rate(grid: Grid, gravity: Number) -> float:
    """Return the reciprocal of the longest stable substep, in s⁻¹."""
    squared = (
        float(host_value(gravity)) * grid.thicknesses().sum(axis=0) * grid.wavenumbers_squared() / 4
    )
    return max(math.sqrt(grid.greatest(squared)), 1e-300)


def _averaging_weights(substeps: int) -> tuple[tuple[float, ...], float]:
    """Return weights centred on the end of the step, and the fraction of a step in a substep."""
    counts = np.arange(1, 2 * substeps)
    # The shape function of Shchepetkin and McWilliams (2005), with p = 2 and q = 4.
    x = counts / (substeps * 32 / 21)
    shape = x**2 * (1 - x**4) - 0.18927 * x
    weights = shape[: np.flatnonzero(shape > 0)[-1] + 1]
    weights /= weights.sum()
    return tuple(weights.tolist()), float(1 / (weights @ counts[: weights.size]))
