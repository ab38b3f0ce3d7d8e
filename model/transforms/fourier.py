"""Differentiable in-place FFTs along the last axis of an array, from SciPy or cuFFT.

A row holds `nx` grid points and two spare numbers, because its `nx / 2 + 1` complex Fourier
coefficients take `nx + 2` real numbers. Only the first `orders` coefficients are kept. Neither
direction is normalised.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

from undertow.ad import linear_rule
from undertow.kernels import Array
from undertow.kernels.extend import apply_in_place

_Rows: TypeAlias = Any  # a NumPy or CuPy array


def _analyse(rows: _Rows, fft: ModuleType, orders: int) -> None:
    coefficients = rows.view(f"c{2 * rows.itemsize}")
    coefficients[..., :orders] = fft.rfft(rows[..., :-2])[..., :orders]
    coefficients[..., orders:] = 0


def _synthesise(rows: _Rows, fft: ModuleType, orders: int) -> None:
    coefficients = rows.view(f"c{2 * rows.itemsize}")
    coefficients[..., orders:] = rows[..., 1] = 0  # cuFFT would not ignore an imaginary mean
    rows[..., :-2] = fft.irfft(coefficients, norm="forward")


# Synthesis counts each coefficient but the mean twice, because it also stands for its conjugate.
# The transposes therefore differ from the opposite transform by a factor of 2.
def _transposed_analysis(rows: _Rows, fft: ModuleType, orders: int) -> None:
    rows[..., 2 : 2 * orders] *= 0.5
    _synthesise(rows, fft, orders)


def _transposed_synthesis(rows: _Rows, fft: ModuleType, orders: int) -> None:
    _analyse(rows, fft, orders)
    rows[..., 2 : 2 * orders] *= 2


def _in_place(function: Callable[[_Rows, ModuleType, int], None]) -> Callable[[Array, int], None]:
    def fourier_transform(rows: Array, orders: int) -> None:
        apply_in_place(lambda cells, fft: function(cells, fft, orders), rows)

    return fourier_transform


#: Replace the grid values of each row by its Fourier coefficients. It takes `(rows, orders)`.
forward_fft = linear_rule(_in_place(_analyse), _in_place(_transposed_analysis))

#: Replace the Fourier coefficients of each row by its grid values. It takes `(rows, orders)`.
inverse_fft = linear_rule(_in_place(_synthesise), _in_place(_transposed_synthesis))
