"""The tables of the transform between a Gaussian grid and spherical harmonics.

Each is laid out in the order in which a kernel of `transforms` reads it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from undertow.kernels import Architecture, Array
from undertow.model.core.types import Floats

from .harmonics import legendre_functions, round_up

_LANES = 8  # orders in a block, which is one or two vectors
_ROWS_AT_ONCE = 4  # with two parts each, their sums take half of the vector registers


class LegendreTable(NamedTuple):
    """The matrices of one direction of the Legendre transform, for each order and parity.

    The orders are cut into blocks of one vector, and the rows of each matrix into panels.

    Attributes
    ----------
    values : Array
        The entries, indexed by `[block, parity, panel, term, row of the panel, lane]`.
    terms : Array
        How many terms of a panel lie inside the triangle, indexed by `[block, parity, panel]`.
    """

    values: Array
    terms: Array


@dataclass(frozen=True)
class TransformTables:
    """The constants of the transform.

    Attributes
    ----------
    factors : tuple of int
        The lengths `(n1, n2)` of the two passes of the FFT, whose product is that of a row.
    spans : int
        How many runs of `n1` orders cover the truncation.
    spectral_shape : tuple of int
        The shape of the `[k, m]` axes of the spectra that the transform takes and returns.
    twiddles, transposed_twiddles : Array
        `(1 + i) exp(2 pi i m1 i2 / (n1 n2))`, indexed by `[part, i2, m1]` and by `[part, m1, i2]`.
    synthesis, analysis : LegendreTable
        The Legendre functions at the northern latitudes. For analysis they include the weights.
    """

    factors: tuple[int, int]
    spans: int
    spectral_shape: tuple[int, int]
    twiddles: Array
    transposed_twiddles: Array
    synthesis: LegendreTable
    analysis: LegendreTable


def build_tables(
    arch: Architecture, dtype: DTypeLike, truncation: int, sines: Floats, weights: Floats
) -> TransformTables:
    """Build the tables, given the sines and the quadrature weights of all the latitudes."""
    nx, half, lanes = 2 * len(sines), len(sines) // 2, _LANES
    n1 = max(n for n in range(8, nx + 1, 8) if nx % n == 0 and n * n <= max(nx, 64))
    spans = -(-(truncation + 1) // n1)
    angles = 2 * np.pi / nx * np.outer(np.arange(nx // n1), np.arange(n1))
    twiddles = np.array([np.cos(angles) - np.sin(angles), np.cos(angles) + np.sin(angles)], dtype)

    # The inverse FFT reads one order past its last span, so synthesis adds a block of zeros.
    rows, orders = round_up(truncation + 2, 2 * _ROWS_AT_ONCE), spans * n1 + lanes
    legendre = legendre_functions(truncation, sines[half:], (rows, orders))
    by_block = legendre.reshape(half, rows // 2, 2, -1, lanes).transpose(3, 2, 0, 1, 4)
    weighted = by_block * (weights[half:, None, None] / (2 * nx))
    # The number of degrees of each parity that the first order of each block has.
    first = np.arange(0, orders, lanes)[:, None, None]
    degrees = (truncation + 3 - first - np.arange(2)[:, None]) // 2 * (first <= truncation)

    def in_panels(matrices: Floats, terms: NDArray[np.int_]) -> LegendreTable:
        blocks, _, count, length, _ = matrices.shape
        height = _ROWS_AT_ONCE if count % _ROWS_AT_ONCE == 0 else 2
        panels = matrices.reshape(blocks, 2, -1, height, length, lanes).swapaxes(3, 4)
        terms = np.broadcast_to(terms, panels.shape[:3])
        return LegendreTable(arch.array(panels.astype(dtype)), arch.array(terms.astype(np.int64)))

    return TransformTables(
        (n1, nx // n1),
        spans,
        (rows, spans * n1),
        arch.array(twiddles),
        arch.array(twiddles.swapaxes(1, 2)),
        in_panels(by_block, degrees),
        in_panels(
            weighted[:-1].swapaxes(2, 3),
            half * (np.arange(0, rows // 2, _ROWS_AT_ONCE) < degrees[:-1]),
        ),
    )
