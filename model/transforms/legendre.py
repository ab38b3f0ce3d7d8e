"""The Legendre transform, which is a product of matrices for each order and parity.

A work item makes a few rows of the product for one order of one field, so that each number that it
loads serves several sums. Neighbouring items take neighbouring orders.
"""

from __future__ import annotations

import functools

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import Kernel, KernelArray
from undertow.model.grids.gaussian import GaussianGrid
from undertow.model.grids.transform_tables import LegendreTable


@functools.cache
def _product_kernel(height: int) -> Kernel:
    @kernel
    def legendre_transform(out: KernelArray, values: KernelArray, table: LegendreTable) -> None:
        block, parity, panel, field, lane = index()
        source = min(block, values.shape[4] - 1)  # a block past the last has no terms
        real, imaginary = [0.0] * height, [0.0] * height
        for term in range(min(int(table.terms[block, parity, panel]), values.shape[3])):
            for row in range(height):
                entry = table.values[block, parity, panel, term, row, lane]
                real[row] += entry * values[field, parity, 0, term, source, lane]
                imaginary[row] += entry * values[field, parity, 1, term, source, lane]
        for row in range(height):
            out[field, parity, 0, panel, row, block, lane] = real[row]
            out[field, parity, 1, panel, row, block, lane] = imaginary[row]

    return legendre_transform


def _multiply(grid: GaussianGrid, out: Array, values: Array, table: LegendreTable) -> None:
    blocks, parities, panels, _, height, lanes = table.values.shape
    items = blocks, parities, panels, len(out), lanes
    launch(grid.arch, None, items, _product_kernel(height), out, values, table)


def inverse_legendre(grid: GaussianGrid, spectra: Array) -> Array:
    """Return the Fourier coefficients of spectra, laid out as `transforms.fourier` describes."""
    table, count = grid.tables.synthesis, len(spectra)
    blocks, _, panels, terms, height, lanes = table.values.shape
    fourier = grid.arch.zeros((count, 2, 2, panels, height, blocks, lanes), grid.dtype)
    by_parity = spectra.reshape(count, 2, terms, 2, -1, lanes).transpose(0, 3, 1, 2, 4, 5)
    _multiply(grid, fourier, by_parity, table)
    return fourier.reshape(count, 2, 2, panels * height, -1)


def forward_legendre(grid: GaussianGrid, fourier: Array) -> Array:
    """Return the spectra of the result of `forward_fft`."""
    table, count = grid.tables.analysis, len(fourier)
    blocks, _, panels, terms, height, lanes = table.values.shape
    spectra = grid.arch.zeros((count, 2, panels, height, 2, blocks, lanes), grid.dtype)
    by_parity = spectra.transpose(0, 4, 1, 2, 3, 5, 6)
    _multiply(grid, by_parity, fourier.reshape(count, 2, 2, terms, blocks, lanes), table)
    return spectra.reshape(count, 2, *grid.tables.spectral_shape)
