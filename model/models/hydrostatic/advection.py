"""The transport of tracers, in flux form.

A scheme works from the jumps across the faces around the one in question. The jump across a closed
face is 0, as is any beyond it, so values on land and behind walls are never seen.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators.horizontal import Number, delta_x_c, delta_y_c
from undertow.model.operators.transports import Flow, delta_z_c, transport_x, transport_y

Along = Callable[[int], Number]  # a value that many cells or faces further along an axis


@dataclass(frozen=True)
class Centered:
    """Second order. It conserves variance and is smooth, but ripples beside sharp fronts."""

    def flux(self, transport: Number, c: Along, is_open: Along) -> Number:
        """Through the face between `c(-1)` and `c(0)`, which is `is_open(0)`."""
        return transport * 0.5 * (c(-1) + c(0))


@dataclass(frozen=True)
class Upwind3:
    """Third order, biased upstream. It damps the shortest waves."""

    def flux(self, transport: Number, c: Along, is_open: Along) -> Number:
        behind, ahead = _jump(c, -1, is_open(-1)), _jump(c, 1, is_open(1))
        centred = 0.5 * (c(-1) + c(0)) + (behind - ahead) * (1 / 12)
        roughness = behind - 2 * (c(0) - c(-1)) + ahead
        return transport * centred + abs(transport) * roughness * (1 / 12)


@dataclass(frozen=True)
class WENO5:
    """Fifth order where the tracer is smooth, and nearly free of ripples where it is not.

    The weights are those of Jiang and Shu (1996). Jumps under 0.001 count as smooth.
    """

    def flux(self, transport: Number, c: Along, is_open: Along) -> Number:
        jumps = [
            _jump(c, -2, is_open(-2) and is_open(-1)),
            _jump(c, -1, is_open(-1)),
            c(0) - c(-1),
            _jump(c, 1, is_open(1)),
            _jump(c, 2, is_open(1) and is_open(2)),
        ]
        is_forward = transport > 0
        rise = _weighted_rise(*[jumps[n] if is_forward else jumps[4 - n] for n in range(4)])
        return transport * (c(-1) + rise if is_forward else c(0) - rise)


def _jump(c: Along, face: int, is_open: Number) -> Number:
    return c(face) - c(face - 1) if is_open else 0


def _weighted_rise(a: Number, b: Number, c: Number, d: Number) -> Number:
    """From the upstream cell to its face, given four jumps of which `c` is across that face."""
    rises = 5 * b - 2 * a, b + 2 * c, 4 * c - d
    bends, slopes = (b - a, c - b, d - c), (3 * b - a, b + c, 3 * c - d)
    rough = [1e-6 + 13 / 12 * bends[n] ** 2 + 0.25 * slopes[n] ** 2 for n in range(3)]
    weights = [ideal / rough[n] ** 2 for n, ideal in enumerate((1, 6, 3))]
    return sum(weights[n] * rises[n] for n in range(3)) / (6 * sum(weights))


def _flux_x(k: int, j: int, i: int, grid: LevelMetrics, scheme: Any, flow: Flow, c: Any) -> Number:
    transport = transport_x(k, j, i, grid, flow)
    return scheme.flux(transport, lambda n: c[k, j, i + n], lambda n: grid.h_u[k, j, i + n] > 0)


def _flux_y(k: int, j: int, i: int, grid: LevelMetrics, scheme: Any, flow: Flow, c: Any) -> Number:
    transport = transport_y(k, j, i, grid, flow)
    return scheme.flux(transport, lambda n: c[k, j + n, i], lambda n: grid.h_v[k, j + n, i] > 0)


def _flux_z(k: int, j: int, i: int, grid: LevelMetrics, scheme: Any, flow: Flow, c: Any) -> Number:
    """Upward. What flows through the resting surface has the top level's value."""

    def cell(n: int) -> tuple[int, int, int]:
        # The halo is one level deep, and closed.
        return (k + n if n in (-1, 0) else min(max(k + n, -1), c.shape[0])), j, i

    def is_open(n: int) -> Number:
        return k + n > 0 and grid.h_c[cell(n)] > 0

    upward = flow.upward[k, j, i]
    return upward * c[k, j, i] if k == 0 else -scheme.flux(-upward, lambda n: c[cell(n)], is_open)


def advection(k: int, j: int, i: int, grid: LevelMetrics, *scheme_flow_and_c: Any) -> Number:
    outflow = (
        delta_x_c(k, j, i, grid, _flux_x, *scheme_flow_and_c)
        + delta_y_c(k, j, i, grid, _flux_y, *scheme_flow_and_c)
        + delta_z_c(k, j, i, grid, _flux_z, *scheme_flow_and_c)
    )
    return outflow * grid.rh_c[k, j, i] * (-1 / grid.area_c[j])
