"""FFTs along the rows of an array, in place, from SciPy or cuFFT.

A row has room for its points and two more, which is what its waves take as pairs of numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from undertow.ad import linear_rule
from undertow.kernels import Array
from undertow.kernels.extend import apply_in_place


def _analyse(rows: Any, fft: Any, orders: int) -> None:
    waves = rows.view(f"c{2 * rows.itemsize}")
    waves[..., :orders] = fft.rfft(rows[..., :-2])[..., :orders]
    waves[..., orders:] = 0


def _synthesise(rows: Any, fft: Any, orders: int) -> None:
    waves = rows.view(f"c{2 * rows.itemsize}")
    waves[..., orders:] = rows[..., 1] = 0  # cuFFT would not ignore an imaginary mean
    rows[..., :-2] = fft.irfft(waves, norm="forward")


# Synthesis counts each wave twice, for it stands for its conjugate too.
def _transposed_analysis(rows: Any, fft: Any, orders: int) -> None:
    rows[..., 2 : 2 * orders] *= 0.5
    _synthesise(rows, fft, orders)


def _transposed_synthesis(rows: Any, fft: Any, orders: int) -> None:
    _analyse(rows, fft, orders)
    rows[..., 2 : 2 * orders] *= 2


def _in_place(function: Callable[[Any, Any, int], None]) -> Callable[[Array, int], None]:
    def fourier_transform(rows: Array, orders: int) -> None:
        apply_in_place(lambda cells, fft: function(cells, fft, orders), rows)

    return fourier_transform


to_waves = linear_rule(_in_place(_analyse), _in_place(_transposed_analysis))
to_points = linear_rule(_in_place(_synthesise), _in_place(_transposed_synthesis))
