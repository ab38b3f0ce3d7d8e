"""The Fourier transform along the latitudes of a Gaussian grid, as ordinary kernels.

A southern row and its northern mirror image are transformed together, as the real and imaginary
parts of one complex row. A factor of `1 + i` in the twiddles turns that into the parts of the field
that are even and odd about the equator, which the Legendre transform needs. Their coefficients are
indexed by `[field, parity, part, j, m]`, where `j` counts latitudes from the equator.

A row of `n1 * n2` points takes two passes, with the column `i = n2 * i1 + i2` and the order
`m = n1 * m2 + m1`. One pass transforms between `i1` and `m1` for each `i2`, and the other between
`i2` and `m2` for each `m1`. A work item makes one such short transform in registers.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import Kernel, KernelArray
from undertow.model.grids.gaussian import GaussianGrid

from .butterflies import Complex, dft, plus, times


class _Passes(NamedTuple):
    """The kernels for one length of row: the two of synthesis, then the two of analysis."""

    from_orders: Kernel
    to_points: Kernel
    from_points: Kernel
    to_orders: Kernel


def _paired(fourier: KernelArray, field: int, j: int, m: int, sign: int) -> Complex:
    """Return the coefficient of order `sign * m` in `even + i odd`."""
    even, odd = [[fourier[field, parity, part, j, m] for part in (0, 1)] for parity in (0, 1)]
    if sign > 0:
        return even[0] - odd[1], odd[0] + even[1]
    return even[0] + odd[1], odd[0] - even[1]


@functools.cache
def _passes(n1: int, n2: int, spans: int) -> _Passes:
    half = n1 * n2 // 4  # the latitudes of a hemisphere
    # A loop over a tuple is unrolled whatever its length.
    first, second, kept = tuple(range(n1)), tuple(range(n2)), tuple(range(-spans, spans))

    @kernel
    def fft_from_orders(middle: KernelArray, fourier: KernelArray, twiddles: KernelArray) -> None:
        field, j, m1 = index()
        z: list[Complex] = [None] * n2
        for m2 in kept:
            sign = 1 if m2 >= 0 else -1
            z[m2 % n2] = plus(z[m2 % n2], _paired(fourier, field, j, sign * (n1 * m2 + m1), sign))
        for i2, y in enumerate(dft(z, 1)):
            turned = times(y, (twiddles[0, i2, m1], twiddles[1, i2, m1]))
            middle[field, j, 0, i2, m1], middle[field, j, 1, i2, m1] = turned

    @kernel
    def fft_to_points(points: KernelArray, middle: KernelArray) -> None:
        field, j, i2 = index()
        z = [(middle[field, j, 0, i2, m1], middle[field, j, 1, i2, m1]) for m1 in first]
        for i1, y in enumerate(dft(z, 1)):
            points[field, half - 1 - j, i1, i2], points[field, half + j, i1, i2] = y

    @kernel
    def fft_from_points(middle: KernelArray, points: KernelArray, twiddles: KernelArray) -> None:
        field, j, i2 = index()
        z = [(points[field, half - 1 - j, i1, i2], points[field, half + j, i1, i2]) for i1 in first]
        for m1, y in enumerate(dft(z, -1)):
            turned = times(y, (twiddles[0, m1, i2], -twiddles[1, m1, i2]))
            middle[field, j, 0, m1, i2], middle[field, j, 1, m1, i2] = turned

    @kernel
    def fft_to_orders(paired: KernelArray, middle: KernelArray) -> None:
        field, j, m1 = index()
        z = dft([(middle[field, j, 0, m1, i2], middle[field, j, 1, m1, i2]) for i2 in second], -1)
        for m2 in kept:
            paired[field, j, 0, spans + m2, m1], paired[field, j, 1, spans + m2, m1] = z[m2 % n2]

    return _Passes(fft_from_orders, fft_to_points, fft_from_points, fft_to_orders)


@kernel
def separate_parities(fourier: KernelArray, paired: KernelArray) -> None:
    """Find twice the coefficients of `even` and of `odd`, from those of `even + i odd`."""
    (field, j, m), zero = index(), paired.shape[-1] // 2
    a, b = [[paired[field, j, part, order] for part in (0, 1)] for order in (zero + m, zero - m)]
    fourier[field, 0, 0, j, m], fourier[field, 0, 1, j, m] = a[0] + b[0], a[1] - b[1]
    fourier[field, 1, 0, j, m], fourier[field, 1, 1, j, m] = a[1] + b[1], b[0] - a[0]


def _stacks(grid: GaussianGrid, points: Sequence[Array]) -> list[tuple[slice, Array]]:
    """Return each array as `[field, j, i1, i2]`, with the place of its fields among them all."""
    stacks = [array.reshape(-1, grid.shape[-2], *grid.tables.factors) for array in points]
    ends = itertools.pairwise([0, *itertools.accumulate(map(len, stacks))])
    return [(slice(*pair), stack) for pair, stack in zip(ends, stacks, strict=True)]


def inverse_fft(grid: GaussianGrid, points: Sequence[Array], fourier: Array) -> None:
    """Fill contiguous maps, or stacks of maps, from the Fourier coefficients of them all."""
    arch, tables, (n1, n2) = grid.arch, grid.tables, grid.tables.factors
    passes = _passes(n1, n2, tables.spans)
    # One array at a time, so that what lies between the passes stays in cache.
    for fields, stack in _stacks(grid, points):
        rows = len(stack), grid.shape[-2] // 2
        middle = arch.zeros((*rows, 2, n2, n1), grid.dtype)
        args = middle, fourier[fields], tables.twiddles
        launch(arch, None, (*rows, n1), passes.from_orders, *args)
        launch(arch, None, (*rows, n2), passes.to_points, stack, middle)


def forward_fft(grid: GaussianGrid, points: Sequence[Array]) -> Array:
    """Return the Fourier coefficients of maps, or stacks of maps, without normalising them."""
    arch, tables, (n1, n2) = grid.arch, grid.tables, grid.tables.factors
    passes, stacks, spans = _passes(n1, n2, tables.spans), _stacks(grid, points), tables.spans
    half, count = grid.shape[-2] // 2, stacks[-1][0].stop
    fourier = arch.zeros((count, 2, 2, half, spans * n1), grid.dtype)
    for fields, stack in stacks:
        rows = len(stack), half
        middle = arch.zeros((*rows, 2, n1, n2), grid.dtype)
        args = middle, stack, tables.transposed_twiddles
        launch(arch, None, (*rows, n2), passes.from_points, *args)
        paired = arch.zeros((*rows, 2, 2 * spans, n1), grid.dtype)
        launch(arch, None, (*rows, n1), passes.to_orders, paired, middle)
        by_order = paired.reshape(*rows, 2, -1)
        launch(arch, None, (*rows, spans * n1), separate_parities, fourier[fields], by_order)
    return fourier
