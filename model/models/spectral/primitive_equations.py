"""The dry primitive equations in sigma coordinates, in vorticity-divergence form.

The stack of spectra holds every level of the vorticity, then of the divergence, then of `T`, and
last `q`. `T` is the temperature minus the reference temperature, and `q` is the logarithm of the
surface pressure over `REFERENCE_PRESSURE`. The manual's page "Spectral equations" has the terms.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.constants import REFERENCE_PRESSURE
from undertow.model.core.types import Number
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.grids.harmonics import Harmonics
from undertow.model.operators.spectral import column, curl, divergence, gradient
from undertow.model.transforms.spherical import (
    analyse,
    copy_spectra,
    launch_over_spectrum,
    new_spectra,
    spectra_of,
    synthesise,
    work_spectra,
)
from undertow.model.transforms.winds import fill_wind_spectra

from .column_physics import ColumnPhysics
from .vertical import Column, add_compression, add_pressure_force, solve_for_modes, sum_modes


class Flow(NamedTuple):
    """A state on the grid. The wind and the gradient of `q` are times the cosine of latitude."""

    u: Array
    v: Array
    vorticity: Array
    divergence: Array
    T: Array
    q: Array
    q_x: Array
    q_y: Array

    @classmethod
    def zeros(cls, grid: GaussianGrid) -> Flow:
        """Allocate one for a grid."""
        shapes = [grid.shape] * 5 + [grid.surface.shape] * 3
        return cls(*(grid.arch.zeros(shape, grid.dtype) for shape in shapes))


class Terms(NamedTuple):
    """What is computed on the grid and then transformed. Vectors are over cos(latitude)."""

    force_x: Array
    force_y: Array
    energy: Array
    flux_x: Array
    flux_y: Array
    heating: Array
    q_tendency: Array


class Sums(NamedTuple):
    """Sums over the levels above each face, from the top to the ground, without their thickness."""

    outflow: Array  # the divergence plus the advection of `q`
    advected: Array  # the advection of `q`


def _q_advection(k: int, j: int, i: int, flow: Flow, secants: KernelArray) -> Number:
    return (flow.u[k, j, i] * flow.q_x[j, i] + flow.v[k, j, i] * flow.q_y[j, i]) * secants[j] ** 2


@kernel
def sum_down_columns(sums: Sums, q_tendency: KernelArray, flow: Flow, secants: KernelArray) -> None:
    """Fill the sums, and the explicit tendency of `q`."""
    (j, i), count = index(), len(flow.u)
    sums.outflow[0, j, i] = sums.advected[0, j, i] = outflow = advected = 0.0
    for k in range(count):
        advection = _q_advection(k, j, i, flow, secants)
        sums.outflow[k + 1, j, i] = outflow = outflow + flow.divergence[k, j, i] + advection
        sums.advected[k + 1, j, i] = advected = advected + advection
    q_tendency[j, i] = -advected / count


@kernel
def compute_nonlinear_terms(
    out: Terms, sums: Sums, flow: Flow, secants: KernelArray, coriolis: KernelArray, air: Column
) -> None:
    """Compute the nonlinear terms in each cell."""
    (k, j, i), count = index(), len(flow.u)
    secant2, q_x, q_y = secants[j] ** 2, flow.q_x[j, i], flow.q_y[j, i]
    u, v, T, D = flow.u[k, j, i], flow.v[k, j, i], flow.T[k, j, i], flow.divergence[k, j, i]
    outflow, through = sums.outflow[k, j, i], sums.outflow[k + 1, j, i]
    # Sigma-dot over twice the thickness, on the level's top and bottom faces.
    mean_outflow = sums.outflow[count, j, i] * (1 / count)
    top, bottom = 0.5 * (k * mean_outflow - outflow), 0.5 * ((k + 1) * mean_outflow - through)
    du, dv, dT = [
        top * (x[k, j, i] - x[max(k - 1, 0), j, i])
        + bottom * (x[min(k + 1, count - 1), j, i] - x[k, j, i])
        for x in (flow.u, flow.v, flow.T)
    ]
    absolute, RT = flow.vorticity[k, j, i] + coriolis[j], air.gas_constant * T
    out.force_x[k, j, i] = (absolute * v - du - RT * q_x) * secant2
    out.force_y[k, j, i] = -(absolute * u + dv + RT * q_y) * secant2
    out.energy[k, j, i] = (u * u + v * v) * (0.5 * secant2)
    out.flux_x[k, j, i], out.flux_y[k, j, i] = u * (T * secant2), v * (T * secant2)
    # This is omega / p, and then the part of it that is not linear in the divergence.
    expansion, explicit = [
        _q_advection(k, j, i, flow, secants)
        - air.below[k] * above_face[k + 1, j, i]
        - air.above[k] * above_face[k, j, i]
        for above_face in sums
    ]
    adiabatic = air.kappa * (T * expansion + air.reference_temperature * explicit)
    out.heating[k, j, i] = T * D - dT + adiabatic


@kernel
def compute_wind_tendency(
    spin_up: KernelArray,
    spreading: KernelArray,
    force: tuple[KernelArray, KernelArray],
    energy: KernelArray,
    ground: KernelArray,
    h: Harmonics,
) -> None:
    """Combine spectra into the explicit tendencies of the vorticity and the divergence."""
    level, k, m = index()
    x, y = column(force[0], level, m), column(force[1], level, m)
    for part in (0, 1):
        at = part, k, m
        head = energy[level, *at] + ground[0, *at]
        spin_up[level, *at] = curl(*at, h, x, y)
        spreading[level, *at] = divergence(*at, h, x, y) - h.laplacian[k, m] * head


@kernel
def compute_temperature_tendency(
    out: KernelArray, flux: tuple[KernelArray, KernelArray], heating: KernelArray, h: Harmonics
) -> None:
    """Combine spectra into the explicit tendency of the temperature."""
    level, k, m = index()
    x, y = column(flux[0], level, m), column(flux[1], level, m)
    for part in (0, 1):
        out[level, part, k, m] = heating[level, part, k, m] - divergence(part, k, m, h, x, y)


@kernel
def compute_gradient_spectra(x: KernelArray, y: KernelArray, f: KernelArray, h: Harmonics) -> None:
    """Fill the spectra of a gradient times the cosine of latitude."""
    level, k, m = index()
    for part in (0, 1):
        x[level, part, k, m], y[level, part, k, m] = gradient(part, k, m, h, column(f, level, m))


@kernel
def store_levels(fields: tuple[KernelArray, ...], flow: Flow, air: Column) -> None:
    """Write the vorticity, the divergence and the temperature to their fields."""
    at = index()
    fields[0][at], fields[1][at] = flow.vorticity[at], flow.divergence[at]
    fields[2][at] = flow.T[at] + air.reference_temperature


@kernel
def store_surface_pressure(pressure: KernelArray, q: KernelArray) -> None:
    """Write the surface pressure."""
    pressure[index()] = REFERENCE_PRESSURE * math.exp(q[index()])


@dataclass(frozen=True)
class PrimitiveEquations:
    """The `Equations` of a dry atmosphere with levels."""

    grid: GaussianGrid
    fields: tuple[Field, ...]  # the vorticity, divergence, temperature and surface pressure
    flow: Flow
    air: Column
    coriolis: Array  # for each row
    gravity: Number
    orography: Field | None
    ground: Array  # the spectrum of the geopotential of the ground
    physics: ColumnPhysics | None

    @property
    def damped(self) -> int:
        """How many of the spectra the damping acts on, which is all but that of `q`."""
        return 3 * self.grid.shape[0]

    @property
    def is_plain_data(self) -> bool:
        """Whether it holds only arrays and numbers."""
        return self.physics is None

    def _split(self, x: Array) -> list[Array]:
        """Return views of the spectra of the vorticity, the divergence, `T` and `q`."""
        count = self.grid.shape[0]
        return [x[first : first + count] for first in range(0, len(x), count)]

    def synthesise(self, x: Array) -> None:
        """Make `x` the newest state, by computing its values on the grid."""
        grid, flow, parts = self.grid, self.flow, self._split(x)
        u, v = (work_spectra(grid, grid.shape[0]) for _ in "uv")
        fill_wind_spectra(grid, u, v, *parts[:2])
        q_x, q_y = (work_spectra(grid, 1) for _ in "xy")
        args = q_x, q_y, parts[3], grid.harmonics
        launch_over_spectrum(grid, 1, compute_gradient_spectra, *args, extra_degrees=1)
        for spectra, points in ((u, flow.u), (v, flow.v), (q_x, flow.q_x), (q_y, flow.q_y)):
            synthesise(grid, spectra, points)
        for part, points in zip(parts, flow[2:6], strict=True):
            copy_spectra(grid, spectra := work_spectra(grid, len(part)), part)
            synthesise(grid, spectra, points)

    def explicit_terms(self, time: float, dt: float) -> Array:
        """Return the tendency of the newest state, less its linear gravity waves."""
        grid, h, count = self.grid, self.grid.harmonics, self.grid.shape[0]
        shapes = [grid.shape] * 6 + [grid.surface.shape]
        terms = Terms(*(grid.arch.zeros(shape, grid.dtype) for shape in shapes))
        columns, flow = grid.surface.shape, self.flow
        sums = Sums(*(grid.arch.zeros((count + 1, *columns), grid.dtype) for _ in range(2)))
        launch(grid.arch, None, columns, sum_down_columns, sums, terms.q_tendency, flow, h.secant)
        args = terms, sums, flow, h.secant, self.coriolis, self.air
        launch(grid.arch, None, grid.shape, compute_nonlinear_terms, *args)
        if self.physics is not None:
            tendencies = terms.force_x, terms.force_y, terms.heating
            self.physics.add_tendencies(tendencies, self.flow.u, self.flow.v, time, dt)

        vorticity, spreading, T, q = self._split(tendency := new_spectra(grid, 3 * count + 1))
        force = analyse(grid, terms.force_x), analyse(grid, terms.force_y)
        wind = vorticity, spreading, force, analyse(grid, terms.energy), self.ground
        launch_over_spectrum(grid, count, compute_wind_tendency, *wind, h)
        flux = analyse(grid, terms.flux_x), analyse(grid, terms.flux_y)
        heat = T, flux, analyse(grid, terms.heating)
        launch_over_spectrum(grid, count, compute_temperature_tendency, *heat, h)
        copy_spectra(grid, q, analyse(grid, terms.q_tendency))
        return tendency

    def _add_pressure_force(self, out: Array, x: Array, factor: float) -> None:
        args = self._split(out)[1], *self._split(x)[2:], self.grid.harmonics.laplacian
        launch_over_spectrum(self.grid, 2, add_pressure_force, *args, self.air, factor)

    def _add_compression(self, out: Array, x: Array, factor: float) -> None:
        args = *self._split(out)[2:], self._split(x)[1]
        launch_over_spectrum(self.grid, 2, add_compression, *args, self.air, factor)

    def add_implicit_terms(self, tendency: Array, x: Array) -> None:
        """Add the gravity-wave terms of `x` to a tendency."""
        self._add_pressure_force(tendency, x, 1.0)
        self._add_compression(tendency, x, 1.0)

    def implicit_inverse(self, x: Array, h: float) -> None:
        """Replace `x` by the solution of `y - h I(y) = x`, where `I` is the gravity-wave terms."""
        grid, count, spreading = self.grid, self.grid.shape[0], self._split(x)[1]
        self._add_pressure_force(x, x, h)
        args = (amplitudes := work_spectra(grid, count)), spreading, grid.harmonics.laplacian
        launch_over_spectrum(grid, count, solve_for_modes, *args, self.air, h)
        launch_over_spectrum(grid, count, sum_modes, spreading, amplitudes, self.air)
        self._add_compression(x, x, h)

    def store_fields(self) -> None:
        """Write the newest state to the model's fields."""
        grid, levels, pressure = self.grid, self.fields[:3], self.fields[3]
        launch(grid.arch, None, grid.shape, store_levels, levels, self.flow, self.air)
        launch(grid.arch, None, pressure.shape, store_surface_pressure, pressure, self.flow.q)
        fill_halos(grid, *levels)
        fill_halos(grid.surface, pressure)

    def read_fields(self) -> Array:
        """Read the model's fields, and return the spectra of their excess over the newest state."""
        grid, flow, (vorticity, spreading, T, pressure) = self.grid, self.flow, self.fields
        if self.orography is not None:
            self.ground[...] = spectra_of(grid, self.orography) * self.gravity
        # Round as `store_fields` does, so that an unchanged field has no excess at all.
        newest = grid.arch.zeros(pressure.shape, grid.dtype)
        launch(grid.arch, None, pressure.shape, store_surface_pressure, newest, flow.q)
        change = spectra_of(
            grid,
            vorticity - flow.vorticity,
            spreading - flow.divergence,
            T - (flow.T + self.air.reference_temperature),
            np.log(pressure / newest),
        )
        change[: 2 * grid.shape[0], :, 0, 0] = 0
        return change
