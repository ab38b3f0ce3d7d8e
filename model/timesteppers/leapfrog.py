"""The semi-implicit, filtered leapfrog scheme of the spectral models."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.kernels import index, kernel
from undertow.kernels.extend import KernelArray
from undertow.model.core.parameters import constant


@dataclass(frozen=True)
class Leapfrog:
    """Semi-implicit leapfrog time stepping with the Robert-Asselin-Williams filter.

    Pass it as the `timestepper` of a spectral model. Its settings are dimensionless, and are not
    differentiated.

    Parameters
    ----------
    implicit : float, default 0.5
        The weight of the new time level in the gravity-wave terms, from 0.5 to 1. At 0.5 the
        scheme is centred, and larger values damp gravity waves.
    robert : float, default 0.1
        The strength of the Robert-Asselin filter, which damps leapfrog's computational mode, from
        0 to 1. For equal steps, the filter's displacement is
        `robert / 2 * (before - 2 * now + after)`. A model with `Relaxation` needs a value above 0.
    williams : float, default 0.53
        The fraction of the displacement that is added to the middle time level, from 0.5 to 1.
        The rest is subtracted from the new level. A value of 1 gives the classical Robert-Asselin
        filter, and 0.5 conserves the mean of the three levels.

    Raises
    ------
    ValueError
        If a setting is outside its range.

    Examples
    --------
    >>> from undertow.model import Leapfrog
    >>> Leapfrog(robert=0.05)
    Leapfrog(implicit=0.5, robert=0.05, williams=0.53)
    """

    implicit: float = constant(default=0.5)
    robert: float = constant(default=0.1)
    williams: float = constant(default=0.53)

    def __post_init__(self) -> None:
        for name, low in (("implicit", 0.5), ("robert", 0), ("williams", 0.5)):
            if not low <= (value := getattr(self, name)) <= 1:
                raise ValueError(f"{name} must be from {low} to 1, not {value}")
            vars(self)[name] = float(value)


@kernel
def leapfrog_update(
    old: KernelArray,
    now: KernelArray,
    tendency: KernelArray,
    is_kept: KernelArray,
    damping: KernelArray,
    damped: int,
    scheme: Leapfrog,
    last_dt: float,
    dt: float,
) -> None:
    """Advance the spectra `old` and `now` in place, damp the first `damped`, and filter in time.

    If `last_dt` is 0, `old` must equal `now`, and this is a forward step with no filter.
    """
    (field, k, m), span = index(), last_dt + dt
    factor = is_kept[k, m] / (1 + (span if field < damped else 0) * damping[k, m])
    for part in (0, 1):
        before, middle = old[field, part, k, m], now[field, part, k, m]
        after = (before + span * tendency[field, part, k, m]) * factor
        # The Robert-Asselin-Williams filter, for steps that may differ in length.
        displacement = scheme.robert * (before - middle + (after - before) * (last_dt / span))
        old[field, part, k, m] = middle + scheme.williams * displacement
        now[field, part, k, m] = after + (scheme.williams - 1) * displacement
