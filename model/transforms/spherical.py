"""Between the points of a Gaussian grid and spherical harmonics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from undertow.kernels import Array, KernelParameters, index, kernel
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.grids.harmonics import padded_shape

from .fourier import to_points, to_waves

STAIR = 32  # the triangle is covered by rectangles, which are this wide


@kernel
def fold(even: Any, odd: Any, north: Any, south: Any, weights: Any) -> None:
    here = _, _, j, _ = index()
    even[here] = weights[j] * (north[here] + south[here])
    odd[here] = weights[j] * (north[here] - south[here])


@kernel
def unfold(north: Any, south: Any, even: Any, odd: Any) -> None:
    here = index()
    north[here] = even[here] + odd[here]
    south[here] = even[here] - odd[here]


@kernel
def multiply_and_add(out: Any, values: Any, table: Any) -> None:
    """A Legendre transform either way: for each order, a product of matrices.

    Both parts and two terms are taken at once, which saves loads.
    """
    (field, row, m), real, imaginary = index(), 0.0, 0.0
    for n in range(0, table.shape[1], 2):
        real += sum(values[field, 0, s, m] * table[row, s, m] for s in (n, n + 1))
        imaginary += sum(values[field, 1, s, m] * table[row, s, m] for s in (n, n + 1))
    out[field, 0, row, m], out[field, 1, row, m] = real, imaginary


def stairs(grid: GaussianGrid) -> Iterator[tuple[range, range]]:
    """The rows and the orders of each rectangle."""
    rows, orders = padded_shape(grid.truncation)
    for first in range(0, orders, STAIR):
        yield range(rows - first), range(first, min(first + STAIR, orders))


def launch_over_spectrum(grid: GaussianGrid, k: Any, *args: Any) -> None:
    for rows, orders in stairs(grid):
        k(grid.arch)(*args, ndrange=KernelParameters(rows, orders))


def new_spectra(grid: GaussianGrid, count: int) -> Array:
    shape = count, 2, *padded_shape(grid.truncation)
    return grid.arch.zeros(shape, grid.dtype, halo=(0, 0, 1, 0))


class Transform:
    """Room for `count` fields, as `points` and as `spectra`. Analysis spoils the points."""

    def __init__(self, grid: GaussianGrid, count: int) -> None:
        (ny, nx), orders = grid.shape, grid.truncation + 1
        self._grid, self._rows = grid, grid.arch.zeros((count, ny, nx + 2), grid.dtype)
        self.points, self.spectra = self._rows[..., :nx], new_spectra(grid, count)
        waves = self._rows.reshape(count, ny, -1, 2).transpose(0, 3, 1, 2)[..., :orders]
        self._hemispheres = waves[:, :, ny // 2 :], waves[:, :, ny // 2 - 1 :: -1]
        shape = count, 2, ny // 2, self.spectra.shape[-1]
        self._parities = [grid.arch.zeros(shape, grid.dtype) for _ in ("even", "odd")]

    def analyse(self) -> None:
        grid = self._grid
        to_waves(self._rows, grid.truncation + 1)
        north, south = self._hemispheres
        fold(grid.arch)(*self._parities, north, south, grid.weights, ndrange=north.shape)
        for spectra, waves, legendre in self._blocks():
            self._multiply(spectra, waves, legendre.transpose(1, 0, 2))

    def synthesise(self) -> None:
        grid, (north, south) = self._grid, self._hemispheres
        for spectra, waves, legendre in self._blocks():
            self._multiply(waves, spectra, legendre)
        unfold(grid.arch)(north, south, *self._parities, ndrange=north.shape)
        to_points(self._rows, grid.truncation + 1)

    def _blocks(self) -> Iterator[tuple[Array, Array, Array]]:
        for rows, orders in stairs(self._grid):
            for parity, waves in enumerate(self._parities):
                k, m = slice(parity, rows.stop, 2), slice(orders.start, orders.stop)
                yield self.spectra[..., k, m], waves[..., m], self._grid.legendre[:, k, m]

    def _multiply(self, out: Array, values: Array, table: Array) -> None:
        multiply_and_add(self._grid.arch)(out, values, table, ndrange=(len(out), *out.shape[2:]))


def to_spectral(field: Field) -> Array:
    """The coefficients of a field on a Gaussian grid, as `[part, n - m, m]`.

    The field is the sum of `P(n, m) * (real + i imaginary) * exp(i m lon)`, and for `m` above 0 of
    its conjugate too. Each `P` has a mean square of 1, and is positive near the north pole.
    """
    if not isinstance(grid := getattr(field, "grid", None), GaussianGrid):
        raise TypeError("this needs a Field on a GaussianGrid")
    transform = Transform(grid, 1)
    transform.points[0] = field
    transform.analyse()
    n = grid.truncation + 1
    kept: Array = (transform.spectra[0] * grid.harmonics.is_kept)[:, :n, :n]
    return kept


def from_spectral(grid: GaussianGrid, coefficients: Any) -> Field:
    """The inverse of `to_spectral`. What lies beyond the truncation is left out."""
    transform, n = Transform(grid, 1), grid.truncation + 1
    if getattr(coefficients, "shape", None) != (2, n, n):
        raise ValueError(f"the coefficients at T{n - 1} are an array of the shape {(2, n, n)}")
    transform.spectra[0, :, :n, :n] = grid.harmonics.is_kept[:n, :n] * coefficients
    transform.synthesise()
    return Field(grid, values=transform.points[0])
