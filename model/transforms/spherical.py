"""The transform between the points of a Gaussian grid and spherical harmonics.

Analysis goes from points to coefficients, by an FFT along each latitude and then a Legendre
transform for each order. Synthesis does the reverse. `grids.harmonics` describes the layout of the
coefficients. A model keeps its state in `new_spectra`, and the transforms take and return
`work_spectra`, which are padded differently and have no halo.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from undertow.kernels import Array, KernelParameters, index, kernel
from undertow.kernels.extend import ArrayTree, KernelArray
from undertow.model.fields.field import Field
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.grids.harmonics import padded_shape, round_up

from .fourier import forward_fft, inverse_fft
from .legendre import forward_legendre, inverse_legendre

# Launches are rectangular, so blocks of this many orders cover the triangle of coefficients.
_BLOCK_WIDTH = 16


def launch_over_spectrum(
    grid: GaussianGrid,
    count: int,
    spectral_kernel: Callable[..., Any],
    *args: ArrayTree,
    extra_degrees: int = 0,
) -> None:
    """Launch a kernel that is indexed by `(n, k, m)` over the triangle, for `n` below `count`."""
    size = grid.truncation + 1
    for first in range(0, size, _BLOCK_WIDTH):
        orders = range(first, min(first + _BLOCK_WIDTH, round_up(size, 8)))
        cells = KernelParameters(range(count), range(size + extra_degrees - first), orders)
        spectral_kernel(grid.arch)(*args, ndrange=cells)


def new_spectra(grid: GaussianGrid, count: int) -> Array:
    """Allocate zeroed coefficients for `count` maps, indexed by `[map, part, k, m]`."""
    shape = count, 2, *padded_shape(grid.truncation)
    return grid.arch.zeros(shape, grid.dtype, halo=(0, 0, 1, 0))


def work_spectra(grid: GaussianGrid, count: int) -> Array:
    """Allocate zeroed coefficients for `count` maps, in the shape that `synthesise` takes."""
    return grid.arch.zeros((count, 2, *grid.tables.spectral_shape), grid.dtype)


@kernel
def keep_the_triangle(out: KernelArray, spectra: KernelArray, is_kept: KernelArray) -> None:
    """Copy the coefficients whose degree is within the truncation."""
    n, k, m = index()
    for part in (0, 1):
        out[n, part, k, m] = spectra[n, part, k, m] * is_kept[k, m]


def copy_spectra(grid: GaussianGrid, out: Array, spectra: Array) -> None:
    """Copy and truncate spectra of either kind into zeroed ones of either kind."""
    launch_over_spectrum(grid, len(out), keep_the_triangle, out, spectra, grid.harmonics.is_kept)


def synthesise(grid: GaussianGrid, spectra: Array, *points: Array) -> None:
    """Fill contiguous maps, or stacks of maps, from their work spectra."""
    inverse_fft(grid, points, inverse_legendre(grid, spectra))


def analyse(grid: GaussianGrid, *points: Array) -> Array:
    """Return the work spectra of maps, or stacks of maps, up to one degree past the truncation."""
    return forward_legendre(grid, forward_fft(grid, points))


def synthesised(grid: GaussianGrid, spectra: Array, shape: tuple[int, ...]) -> Array:
    """Return a new array of some shape, with the values on the grid of some work spectra."""
    synthesise(grid, spectra, points := grid.arch.zeros(shape, grid.dtype))
    return points


def spectra_of(grid: GaussianGrid, *fields: Array) -> Array:
    """Return the truncated spectra of all the levels of some fields, as a model keeps them."""
    counts = [math.prod(field.shape[:-2]) for field in fields]
    spectra, first = new_spectra(grid, sum(counts)), 0
    for field, count in zip(fields, counts, strict=True):
        copy_spectra(grid, spectra[first : (first := first + count)], analyse(grid, field))
    return spectra


def truncated(grid: GaussianGrid, field: Array) -> Array:
    """Return the part of a field that the truncation resolves."""
    spectra = analyse(grid, field)
    copy_spectra(grid, kept := work_spectra(grid, len(spectra)), spectra)
    return synthesised(grid, kept, field.shape)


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
        `m` the order. Entries with `n` above `T` are zero. On a grid with levels, the
        level comes first, as one more axis.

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
    n = grid.truncation + 1
    kept: Array = spectra_of(grid, field)[:, :, :n, :n].reshape(*grid.shape[:-2], 2, n, n)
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
        On a grid with levels, the level comes first, as one more axis.

    Returns
    -------
    Field
        The values at the points of the grid.

    Raises
    ------
    ValueError
        If the coefficients do not have that shape.
    """
    levels, n = grid.shape[:-2], grid.truncation + 1
    if getattr(coefficients, "shape", None) != (shape := (*levels, 2, n, n)):
        raise ValueError(f"the coefficients at T{n - 1} are an array of the shape {shape}")
    spectra = work_spectra(grid, math.prod(levels))
    spectra[:, :, :n, :n] = grid.harmonics.is_kept[:n, :n] * coefficients
    spectra[:, 1, :, 0] = 0  # a zonal mean has no imaginary part
    return Field(grid, values=synthesised(grid, spectra, grid.shape))
