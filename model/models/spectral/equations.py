"""The kernels of a step, in the vorticity-divergence form.

The state is the vorticity and, if the layer has a free surface, the divergence and `eta`.
A `flow` is the wind times the cosine of latitude, and then the state. `terms` are the flux of
vorticity; the kinetic energy and the flux of thickness; and the sources of relaxed state fields.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from undertow.kernels import index, kernel
from undertow.model.core.types import Number
from undertow.model.grids.harmonics import Harmonics
from undertow.model.operators.spectral import column, curl, divergence
from undertow.model.timesteppers.leapfrog import Leapfrog
from undertow.model.transforms.winds import DIVERGENCE, ETA, VORTICITY, WINDS

_ENERGY, _THICKNESS_X, _THICKNESS_Y = 2, 3, 4


class Air(NamedTuple):
    """A model's parameters, as kernels take them. Without `gravity` the flow is barotropic."""

    coriolis: Any
    relaxations: tuple[Any, ...]  # or None, for each field of a flow
    gravity: Any = None
    depth: Any = None
    orography: Any = None


def _place_of_source(air: Air, field: int) -> int:
    earlier = air.relaxations[WINDS : WINDS + field]
    return (2 if air.gravity is None else 5) + sum([r is not None for r in earlier])


def count_terms(air: Air) -> int:
    return _place_of_source(air, ETA + 1)


def _pull(j: int, i: int, relaxation: Any, value: Number) -> Number:
    return 0 if relaxation is None else relaxation.rate[j, i] * (relaxation.target[j, i] - value)


@kernel
def find_terms(terms: Any, flow: Any, h: Harmonics, air: Air) -> None:
    j, i = index()
    secant = h.secant[j]
    u, v = flow[0, j, i] * secant, flow[1, j, i] * secant
    absolute = flow[WINDS + VORTICITY, j, i] + air.coriolis[j]
    terms[0, j, i] = (absolute * u - _pull(j, i, air.relaxations[1], v)) * secant
    terms[1, j, i] = (absolute * v + _pull(j, i, air.relaxations[0], u)) * secant
    if air.gravity is not None:
        # The resting depth's share of the flux is implicit.
        excess = flow[WINDS + ETA, j, i] - (0 if air.orography is None else air.orography[j, i])
        terms[_ENERGY, j, i] = 0.5 * (u**2 + v**2)
        terms[_THICKNESS_X, j, i] = excess * u * secant
        terms[_THICKNESS_Y, j, i] = excess * v * secant
    for field, relaxation in enumerate(air.relaxations[WINDS:]):
        if relaxation is not None:
            source = _pull(j, i, relaxation, flow[WINDS + field, j, i])
            terms[_place_of_source(air, field), j, i] = source


def _changes(
    part: int, k: int, m: int, h: Harmonics, old: Any, terms: Any, air: Air, span: Any, lag: Any
) -> tuple[Number, ...]:
    """Of the state, over `span`. Gravity waves act as at `lag` after its start."""

    def source(field: int) -> Number:
        if air.relaxations[WINDS + field] is None:
            return 0
        # The mean of a vorticity or a divergence is 0, whatever the target.
        is_free = field == ETA or h.degree[k, m] > 0
        return terms[_place_of_source(air, field), part, k, m] if is_free else 0

    flux = column(terms, 0, m), column(terms, 1, m)
    vorticity_change = span * (source(VORTICITY) - divergence(part, k, m, h, *flux))
    if air.gravity is None:
        return (vorticity_change,)
    k2, g, H = -h.laplacian[k, m], air.gravity, air.depth
    head = terms[_ENERGY, part, k, m] + g * old[ETA, part, k, m]
    divergence_tendency = source(DIVERGENCE) + curl(part, k, m, h, *flux) + k2 * head
    outflow = divergence(
        part, k, m, h, column(terms, _THICKNESS_X, m), column(terms, _THICKNESS_Y, m)
    )
    eta_tendency = source(ETA) - outflow - H * old[DIVERGENCE, part, k, m]
    divergence_change = (
        span * (divergence_tendency + lag * g * k2 * eta_tendency) / (1 + lag**2 * g * H * k2)
    )
    return vorticity_change, divergence_change, span * eta_tendency - lag * H * divergence_change


@kernel
def leap(
    old: Any,
    now: Any,
    terms: Any,
    h: Harmonics,
    air: Air,
    damping: Any,
    scheme: Leapfrog,
    last_dt: float,
    dt: float,
) -> None:
    """With a `last_dt` of 0, `old` is `now`, and this is a forward step with no filter."""
    (k, m), span = index(), last_dt + dt
    kept = h.is_kept[k, m] / (1 + span * damping[k, m])
    for part in (0, 1):
        changes = _changes(part, k, m, h, old, terms, air, span, span * scheme.implicit)
        for field, change in enumerate(changes):
            before, middle = old[field, part, k, m], now[field, part, k, m]
            after = (before + change) * kept
            displacement = scheme.robert * (before - middle + (after - before) * (last_dt / span))
            old[field, part, k, m] = middle + scheme.williams * displacement
            now[field, part, k, m] = after + (scheme.williams - 1) * displacement


@kernel
def publish(fields: tuple[Any, ...], flow: Any) -> None:
    j, i = index()
    for n, field in enumerate(fields):
        field[j, i] = flow[WINDS + n, j, i]
