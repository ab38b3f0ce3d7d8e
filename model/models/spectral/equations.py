"""The kernels of a spectral model's step, in vorticity-divergence form.

The state is the vorticity and, if the layer has a free surface, the divergence and `eta`. Two
arrays stack several fields along their first axis:

* `flow` holds the two components of the wind times the cosine of latitude, and then the state.
* `terms` holds what is computed on the grid and then transformed. First come the two components of
  the vorticity flux. With a free surface, the kinetic energy and the two components of the
  thickness flux follow. Last is the source of each state field that is relaxed.

A spectrum is indexed by `[part, k, m]`: the real or imaginary part, the degree minus the order, and
the order.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from undertow.kernels import index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.core.types import Number
from undertow.model.grids.harmonics import Harmonics
from undertow.model.operators.spectral import column, curl, divergence
from undertow.model.physics.forcing.relaxation import Relaxation
from undertow.model.timesteppers.leapfrog import Leapfrog
from undertow.model.transforms.winds import DIVERGENCE, ETA, VORTICITY, WINDS

_ENERGY, _THICKNESS_X, _THICKNESS_Y = 2, 3, 4  # indices in `terms`


class StepParameters(NamedTuple):
    """The parameters of a spectral model, in a form that kernels can take.

    `gravity` is None in the barotropic model.
    """

    coriolis: KernelArray  # for each row
    relaxations: tuple[Relaxation | None, ...]  # for each field of `flow`
    gravity: Number = None
    depth: Number = None
    orography: Any = None


def _source_index(params: StepParameters, field: int) -> int:
    """Return the index in `terms` of the relaxation of a state field."""
    earlier = params.relaxations[WINDS : WINDS + field]
    return (2 if params.gravity is None else 5) + sum([r is not None for r in earlier])


def count_terms(params: StepParameters) -> int:
    """Return the number of fields in `terms`."""
    return _source_index(params, ETA + 1)


def _relaxation_tendency(j: int, i: int, relaxation: Relaxation | None, value: Number) -> Number:
    return 0 if relaxation is None else relaxation.rate[j, i] * (relaxation.target[j, i] - value)


@kernel
def compute_grid_terms(
    terms: KernelArray, flow: KernelArray, harmonics: Harmonics, params: StepParameters
) -> None:
    """Compute the nonlinear products and the relaxation at each grid point."""
    j, i = index()
    secant = harmonics.secant[j]
    u, v = flow[0, j, i] * secant, flow[1, j, i] * secant
    absolute = flow[WINDS + VORTICITY, j, i] + params.coriolis[j]
    terms[0, j, i] = (absolute * u - _relaxation_tendency(j, i, params.relaxations[1], v)) * secant
    terms[1, j, i] = (absolute * v + _relaxation_tendency(j, i, params.relaxations[0], u)) * secant
    if params.gravity is not None:
        # Leave out the flux of the resting depth, which is stepped implicitly.
        excess = flow[WINDS + ETA, j, i] - (
            0 if params.orography is None else params.orography[j, i]
        )
        terms[_ENERGY, j, i] = 0.5 * (u**2 + v**2)
        terms[_THICKNESS_X, j, i] = excess * u * secant
        terms[_THICKNESS_Y, j, i] = excess * v * secant
    for field, relaxation in enumerate(params.relaxations[WINDS:]):
        if relaxation is not None:
            source = _relaxation_tendency(j, i, relaxation, flow[WINDS + field, j, i])
            terms[_source_index(params, field), j, i] = source


def _increments(
    part: int,
    k: int,
    m: int,
    harmonics: Harmonics,
    old: KernelArray,
    terms: KernelArray,
    params: StepParameters,
    span: Number,
    lag: Number,
) -> tuple[Number, ...]:
    """Return the state's changes over `span`, with gravity waves taken `lag` after its start."""

    def source(field: int) -> Number:
        if params.relaxations[WINDS + field] is None:
            return 0
        # The mean of a vorticity or a divergence is 0, whatever the target.
        is_free = field == ETA or harmonics.degree[k, m] > 0
        return terms[_source_index(params, field), part, k, m] if is_free else 0

    flux = column(terms, 0, m), column(terms, 1, m)
    vorticity_change = span * (source(VORTICITY) - divergence(part, k, m, harmonics, *flux))
    if params.gravity is None:
        return (vorticity_change,)
    k2, g, H = -harmonics.laplacian[k, m], params.gravity, params.depth
    head = terms[_ENERGY, part, k, m] + g * old[ETA, part, k, m]
    divergence_tendency = source(DIVERGENCE) + curl(part, k, m, harmonics, *flux) + k2 * head
    outflow = divergence(
        part, k, m, harmonics, column(terms, _THICKNESS_X, m), column(terms, _THICKNESS_Y, m)
    )
    eta_tendency = source(ETA) - outflow - H * old[DIVERGENCE, part, k, m]
    divergence_change = (
        span * (divergence_tendency + lag * g * k2 * eta_tendency) / (1 + lag**2 * g * H * k2)
    )
    return vorticity_change, divergence_change, span * eta_tendency - lag * H * divergence_change


@kernel
def leapfrog_step(
    old: KernelArray,
    now: KernelArray,
    terms: KernelArray,
    harmonics: Harmonics,
    params: StepParameters,
    damping: KernelArray,
    scheme: Leapfrog,
    last_dt: float,
    dt: float,
) -> None:
    """Advance the spectra `old` and `now` in place, with damping and the time filter.

    If `last_dt` is 0, `old` must equal `now`, and this is a forward step with no filter.
    """
    (k, m), span = index(), last_dt + dt
    damping_factor = harmonics.is_kept[k, m] / (1 + span * damping[k, m])
    for part in (0, 1):
        changes = _increments(
            part, k, m, harmonics, old, terms, params, span, span * scheme.implicit
        )
        for field, change in enumerate(changes):
            before, middle = old[field, part, k, m], now[field, part, k, m]
            after = (before + change) * damping_factor
            # The Robert-Asselin-Williams filter, for steps that may differ in length.
            displacement = scheme.robert * (before - middle + (after - before) * (last_dt / span))
            old[field, part, k, m] = middle + scheme.williams * displacement
            now[field, part, k, m] = after + (scheme.williams - 1) * displacement


@kernel
def copy_to_fields(fields: tuple[KernelArray, ...], flow: KernelArray) -> None:
    """Copy the state from `flow` into the model's fields."""
    j, i = index()
    for n, field in enumerate(fields):
        field[j, i] = flow[WINDS + n, j, i]
