"""The two ways to step the sea surface, whose waves are far faster than anything else.

Each makes a `Corrector` for a run. That is given the flow summed over depth, before the step and
after every force but the surface's slope. It advances `eta`, and gives what to add to `u` and `v`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from undertow.kernels import index, kernel, launch
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.parameters import constant, host_value
from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.grids import Grid
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import (
    delta_x_c,
    delta_x_f,
    delta_y_c,
    delta_y_f,
    times_dx_f,
)
from undertow.model.operators.transports import Flow
from undertow.model.solvers.helmholtz import check_sweep_count, helmholtz_solver

Corrector: TypeAlias = Callable[[Field, Any, Flow, Number], Flow]  # eta, before, after, dt

_COURANT, _FEWEST_SUBSTEPS = 0.7, 8


def _zeros(grid: Grid) -> Any:
    return grid.arch.zeros(grid.shape[-2:], grid.dtype, grid.halo[-2:])


def _divergence(j: int, i: int, grid: LevelMetrics, U: Any, V: Any) -> Number:
    """Each of `U` and `V` is a field or an operator, and its arguments."""
    along_x = grid.dy * delta_x_c(0, j, i, grid, *U)
    return along_x + delta_y_c(0, j, i, grid, times_dx_f, *V)


def _correction_x(k: int, j: int, i: int, grid: LevelMetrics, eta: Any, impulse: Number) -> Number:
    """The velocity that the slope gives, where `impulse` is gravity times the time."""
    return delta_x_f(k, j, i, grid, eta) * (-impulse / grid.dx_c[j])


def _correction_y(k: int, j: int, i: int, grid: LevelMetrics, eta: Any, impulse: Number) -> Number:
    return delta_y_f(k, j, i, grid, eta) * (-impulse / grid.dy)


def _corrected_x(
    k: int, j: int, i: int, grid: LevelMetrics, U: Any, *eta_and_impulse: Any
) -> Number:
    return U[j, i] + grid.depth_u[j, i] * _correction_x(k, j, i, grid, *eta_and_impulse)


def _corrected_y(
    k: int, j: int, i: int, grid: LevelMetrics, V: Any, *eta_and_impulse: Any
) -> Number:
    return V[j, i] + grid.depth_v[j, i] * _correction_y(k, j, i, grid, *eta_and_impulse)


def _gain(
    j: int, i: int, grid: LevelMetrics, flow: Flow, eta: Any, g: Number, dt: Number
) -> Number:
    """The volume that a column gains, if the slope of `eta` acts on the flow first."""
    U, V = (_corrected_x, flow.u, eta, g * dt), (_corrected_y, flow.v, eta, g * dt)
    return -dt * _divergence(j, i, grid, U, V)


@kernel
def find_imbalance(imbalance: Any, grid: LevelMetrics, *flow_eta_g_dt: Any) -> None:
    j, i = index()
    imbalance[j, i] = _gain(j, i, grid, *flow_eta_g_dt)


@kernel
def finish_implicit_step(
    eta: Any, correction: Flow, grid: LevelMetrics, flow: Flow, solved: Any, g: Number, dt: Number
) -> None:
    """The height is found again from the flow, so volume is conserved however rough the solve."""
    j, i = index()
    eta[j, i] += _gain(j, i, grid, flow, solved, g, dt) * (1 / grid.area_c[j])
    correction.u[j, i] = _correction_x(0, j, i, grid, solved, g * dt)
    correction.v[j, i] = _correction_y(0, j, i, grid, solved, g * dt)


@dataclass(frozen=True)
class ImplicitFreeSurface:
    """Backward Euler. The solve finds the change in height to this relative `tolerance`."""

    tolerance: float = constant(default=1e-8)

    def __post_init__(self) -> None:
        if not 0 < self.tolerance < 1:
            raise ValueError(f"tolerance must be between 0 and 1, not {self.tolerance}")

    def corrector(self, grid: Grid, gravity: Number, longest: float) -> Corrector:
        solve = helmholtz_solver(
            grid, float(host_value(gravity)) * (longest * longest), self.tolerance
        )
        arch, surface, metrics = grid.arch, grid.surface, grid.metrics

        def correct(eta: Field, before: Any, after: Flow, dt: Number) -> Flow:
            imbalance, solved = arch.zeros(surface.shape, grid.dtype), _zeros(grid)
            launch(arch, surface, "xy", find_imbalance, imbalance, metrics, after, eta, gravity, dt)
            np.add(eta, solve(imbalance, dt * dt * gravity), out=solved)
            fill_halos(surface, solved)
            correction = Flow(*(arch.zeros(surface.shape, grid.dtype) for _ in range(2)))
            args = eta, correction, metrics, after, solved, gravity, dt
            launch(arch, surface, "xy", finish_implicit_step, *args)
            return correction

        return correct


@kernel
def substep_height(
    eta: Any, mean: Any, grid: LevelMetrics, flow: Flow, dt: Number, share: float, weight: float
) -> None:
    j, i = index()
    eta[j, i] -= _divergence(j, i, grid, (flow.u,), (flow.v,)) * (dt * share / grid.area_c[j])
    mean[j, i] += weight * eta[j, i]


@kernel
def substep_flow(
    flow: Flow,
    mean: Flow,
    grid: LevelMetrics,
    eta: Any,
    slow: tuple[Flow, Flow],
    impulse: Number,
    share: float,
    weight: float,
) -> None:
    (j, i), (before, after) = index(), slow
    for n, corrected in enumerate((_corrected_x, _corrected_y)):
        new = corrected(0, j, i, grid, flow[n], eta, impulse * share)
        flow[n][j, i] = new = new + share * (after[n][j, i] - before[n][j, i])
        mean[n][j, i] += weight * new


@kernel
def finish_split_step(mean: Flow, grid: LevelMetrics, after: Flow) -> None:
    j, i = index()
    for n, depth in enumerate((grid.depth_u[j, i], grid.depth_v[j, i])):
        mean[n][j, i] = (mean[n][j, i] - after[n][j, i]) / depth if depth > 0 else 0


@dataclass(frozen=True)
class SplitExplicitFreeSurface:
    """Forward-backward `substeps` to each step; by default, as few as are stable.

    They run on to half a step beyond it, and are averaged with the weights of Shchepetkin and
    McWilliams (2005), which damps the waves that the step cannot follow.
    """

    substeps: int | None = constant(default=None)

    def __post_init__(self) -> None:
        count = self.substeps
        if count is not None and not (isinstance(count, Integral) and count >= _FEWEST_SUBSTEPS):
            raise ValueError(f"substeps must be None, or {_FEWEST_SUBSTEPS} or more, not {count!r}")
        check_sweep_count(count or 0)

    def max_stable_dt(self, grid: Grid, gravity: Number) -> float:
        if self.substeps is None:
            return math.inf
        return 1 / (_averaging(self.substeps)[1] * _wave_rate(grid, gravity))

    def corrector(self, grid: Grid, gravity: Number, longest: float) -> Corrector:
        needed = math.ceil(longest * _wave_rate(grid, gravity) / _COURANT)
        check_sweep_count(self.substeps or needed)
        weights, share = _averaging(self.substeps or max(needed, _FEWEST_SUBSTEPS))
        arch, surface, metrics = grid.arch, grid.surface, grid.metrics

        def correct(eta: Field, before: Flow, after: Flow, dt: Number) -> Flow:
            height, flow = eta.copy(), Flow(before.u.copy(), before.v.copy())
            mean, impulse = Flow(_zeros(grid), _zeros(grid)), dt * gravity
            eta[...] = 0.0
            for weight in weights:
                args: Any = height, eta, metrics, flow, dt, share, weight
                launch(arch, surface, "xy", substep_height, *args)
                fill_halos(surface, height)
                args = flow, mean, metrics, height, (before, after), impulse, share, weight
                launch(arch, surface, "xy", substep_flow, *args)
                fill_halos(surface, flow.u, flow.v)
            launch(arch, surface, "xy", finish_split_step, mean, metrics, after)
            return mean

        return correct


def _wave_rate(grid: Grid, gravity: Number) -> float:
    """One over the longest stable substep."""
    squared = (
        float(host_value(gravity)) * grid.thicknesses().sum(axis=0) * grid.wavenumbers_squared() / 4
    )
    return max(math.sqrt(grid.greatest(squared)), 1e-300)


def _averaging(substeps: int) -> tuple[tuple[float, ...], float]:
    """The weights, and the share of a step in each substep that centres them on its end."""
    counts = np.arange(1, 2 * substeps)
    x = counts / (substeps * 32 / 21)
    shape = x**2 * (1 - x**4) - 0.18927 * x
    weights = shape[: np.flatnonzero(shape > 0)[-1] + 1]
    weights /= weights.sum()
    return tuple(weights.tolist()), float(1 / (weights @ counts[: weights.size]))
