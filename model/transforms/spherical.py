"""The transform between the points of a Gaussian grid and spherical harmonics.

Analysis goes from points to coefficients. It takes an FFT along each latitude, splits the result
into parts that are even and odd about the equator, and applies a Legendre transform to each part.
Synthesis does the reverse. `grids.harmonics` describes the layout of the coefficients.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from numpy.typing import NDArray

from undertow.kernels import Array, KernelParameters, index, kernel
from undertow.kernels.extend import ArrayTree, KernelArray
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.grids.harmonics import padded_shape

from .fourier import forward_fft, inverse_fft

# Launches are rectangular, so blocks of this many orders cover the triangle of coefficients.
BLOCK_WIDTH = 32


@kernel
def split_by_parity(
    even: KernelArray,
    odd: KernelArray,
    north: KernelArray,
    south: KernelArray,
    weights: KernelArray,
) -> None:
    """Split two hemispheres into their even and odd parts, times the quadrature weights."""
    cell = _, _, j, _ = index()
    even[cell] = weights[j] * (north[cell] + south[cell])
    odd[cell] = weights[j] * (north[cell] - south[cell])


@kernel
def merge_parities(
    north: KernelArray, south: KernelArray, even: KernelArray, odd: KernelArray
) -> None:
    """Rebuild the two hemispheres from their even and odd parts."""
    cell = index()
    north[cell] = even[cell] + odd[cell]
    south[cell] = even[cell] - odd[cell]


@kernel
def legendre_transform(out: KernelArray, values: KernelArray, table: KernelArray) -> None:
    """Apply a Legendre transform in either direction, as a matrix product for each order.

    Each iteration handles two terms of both the real and the imaginary part, which saves loads.
    """
    (field, row, m), real, imaginary = index(), 0.0, 0.0
    for n in range(0, table.shape[1], 2):
        real += sum(values[field, 0, s, m] * table[row, s, m] for s in (n, n + 1))
        imaginary += sum(values[field, 1, s, m] * table[row, s, m] for s in (n, n + 1))
    out[field, 0, row, m], out[field, 1, row, m] = real, imaginary


def triangle_blocks(grid: GaussianGrid) -> Iterator[tuple[range, range]]:
    """Yield the ranges of `k` and `m` of each rectangular block that covers the triangle."""
    rows, orders = padded_shape(grid.truncation)
    for first in range(0, orders, BLOCK_WIDTH):
        yield range(rows - first), range(first, min(first + BLOCK_WIDTH, orders))


def launch_over_spectrum(
    grid: GaussianGrid, spectral_kernel: Callable[..., Any], *args: ArrayTree
) -> None:
    """Launch a kernel that is indexed by `(k, m)` over every block of the triangle."""
    for rows, orders in triangle_blocks(grid):
        spectral_kernel(grid.arch)(*args, ndrange=KernelParameters(rows, orders))


def new_spectra(grid: GaussianGrid, count: int) -> Array:
    """Allocate zeroed coefficients for `count` fields, indexed by `[field, part, k, m]`."""
    shape = count, 2, *padded_shape(grid.truncation)
    return grid.arch.zeros(shape, grid.dtype, halo=(0, 0, 1, 0))


class Transform:
    """A transform holds the work arrays to transform `count` fields together.

    Fill `points[field, j, i]` and call `analyse`, or fill `spectra[field, part, k, m]` and call
    `synthesise`.
    """

    def __init__(self, grid: GaussianGrid, count: int) -> None:
        (ny, nx), orders = grid.shape, grid.truncation + 1
        self._grid, self._rows = grid, grid.arch.zeros((count, ny, nx + 2), grid.dtype)
        self.points, self.spectra = self._rows[..., :nx], new_spectra(grid, count)
        fourier = self._rows.reshape(count, ny, -1, 2).transpose(0, 3, 1, 2)[..., :orders]
        self._hemispheres = fourier[:, :, ny // 2 :], fourier[:, :, ny // 2 - 1 :: -1]
        shape = count, 2, ny // 2, self.spectra.shape[-1]
        self._parities = [grid.arch.zeros(shape, grid.dtype) for _ in ("even", "odd")]

    def analyse(self) -> None:
        """Compute `spectra` from `points`, which are overwritten in the process."""
        grid = self._grid
        forward_fft(self._rows, grid.truncation + 1)
        north, south = self._hemispheres
        split_by_parity(grid.arch)(*self._parities, north, south, grid.weights, ndrange=north.shape)
        for spectra, fourier, legendre in self._blocks():
            self._multiply(spectra, fourier, legendre.transpose(1, 0, 2))

    def synthesise(self) -> None:
        """Compute `points` from `spectra`."""
        grid, (north, south) = self._grid, self._hemispheres
        for spectra, fourier, legendre in self._blocks():
            self._multiply(fourier, spectra, legendre)
        merge_parities(grid.arch)(north, south, *self._parities, ndrange=north.shape)
        inverse_fft(self._rows, grid.truncation + 1)

    def _blocks(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield views of the spectra, Fourier coefficients and table, for each block and parity."""
        for rows, orders in triangle_blocks(self._grid):
            for parity, fourier in enumerate(self._parities):
                k, m = slice(parity, rows.stop, 2), slice(orders.start, orders.stop)
                yield self.spectra[..., k, m], fourier[..., m], self._grid.legendre[:, k, m]

    def _multiply(self, out: Array, values: Array, table: Array) -> None:
        legendre_transform(self._grid.arch)(out, values, table, ndrange=(len(out), *out.shape[2:]))


def to_spectral(field: Field) -> Array:
    """Return the spherical-harmonic coefficients of a field on a Gaussian grid.

    The transform is differentiable.

    Parameters
    ----------
    field : Field
        A field on a `GaussianGrid` of truncation `T`.

    Returns
    -------
    Array
        The coefficients `c[part, n - m, m]`, of shape `(2, T + 1, T + 1)` and in the units of the
        field. `part` is 0 for the real part and 1 for the imaginary part, `n` is the degree and
        `m` the order. Entries with `n` above `T` are zero.

    Raises
    ------
    TypeError
        If `field` is not a `Field` on a `GaussianGrid`.

    See Also
    --------
    from_spectral : The inverse transform.

    Notes
    -----
    The field is the sum over `n` and `m` of `P(n, m) * (c[0] + i c[1]) * exp(i m lon)`, plus the
    complex conjugates of the terms with `m` above 0. Each associated Legendre function `P` has a
    mean square of 1, and is positive near the north pole (it has no Condon-Shortley sign). So
    `c[0, 0, 0]` is the global mean.

    Examples
    --------
    >>> from undertow.kernels import CPU
    >>> from undertow.model import Field, GaussianGrid, to_spectral
    >>> coefficients = to_spectral(Field(GaussianGrid(CPU(), 5), values=3.0))
    >>> coefficients.shape
    (2, 6, 6)
    >>> round(float(coefficients[0, 0, 0]), 10)
    3.0
    """
    if not isinstance(grid := getattr(field, "grid", None), GaussianGrid):
        raise TypeError("this needs a Field on a GaussianGrid")
    transform = Transform(grid, 1)
    transform.points[0] = field
    transform.analyse()
    n = grid.truncation + 1
    kept: Array = (transform.spectra[0] * grid.harmonics.is_kept)[:, :n, :n]
    return kept


def from_spectral(grid: GaussianGrid, coefficients: Array | NDArray[Any]) -> Field:
    """Return the field that has the given spherical-harmonic coefficients.

    This is the inverse of `to_spectral`, which describes the normalisation. It is differentiable.

    Parameters
    ----------
    grid : GaussianGrid
        The grid of the result, of truncation `T`.
    coefficients : Array or numpy.ndarray
        The coefficients `c[part, n - m, m]`, of shape `(2, T + 1, T + 1)`. `part` is 0 for the
        real part and 1 for the imaginary part. Entries whose degree `n` is above `T` are ignored.

    Returns
    -------
    Field
        The values at the points of the grid, of shape `(nlat, nlon)`.

    Raises
    ------
    ValueError
        If the coefficients do not have that shape.
    """
    transform, n = Transform(grid, 1), grid.truncation + 1
    if getattr(coefficients, "shape", None) != (2, n, n):
        raise ValueError(f"the coefficients at T{n - 1} are an array of the shape {(2, n, n)}")
    transform.spectra[0, :, :n, :n] = grid.harmonics.is_kept[:n, :n] * coefficients
    transform.synthesise()
    return Field(grid, values=transform.points[0])
