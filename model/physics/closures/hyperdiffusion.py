"""Hyperdiffusion, which damps the shortest waves of a spectral model."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

from undertow.model.core.parameters import POSITIVE, constant, parameter
from undertow.model.core.types import Number


@dataclass(frozen=True)
class Hyperdiffusion:
    """Damping of the shortest waves of a spectral model, by a power of the Laplacian.

    It removes the enstrophy that would pile up at the truncation. Choose it over `Viscosity` to
    leave the large scales almost untouched. It acts on every field of the state, and is implicit,
    so it does not limit the time step. At truncation `T`, a harmonic of degree `n` decays at the
    rate::

        (n * (n + 1) / (T * (T + 1))) ** power / time

    Parameters
    ----------
    time : float, default 14400
        The e-folding time of the shortest wave in s, which must be positive. The default is four
        hours. Among the model's parameters it is called `damping_time`.
    power : int, default 4
        The power of the Laplacian, 1 or more: 2 gives ∇⁴ and 4 gives ∇⁸. It is not differentiated.

    Raises
    ------
    ValueError
        If `power` is not a positive integer.

    Examples
    --------
    >>> from undertow.model import Hyperdiffusion
    >>> damping = Hyperdiffusion(time=6 * 3600, power=2)
    """

    time: Number = parameter(
        "s", "damping time of the shortest wave", POSITIVE, name="damping_time", default=14400.0
    )
    power: int = constant(default=4)

    def __post_init__(self) -> None:
        if not (isinstance(self.power, Integral) and self.power > 0):
            raise ValueError(f"power must be a whole number, 1 or more, not {self.power!r}")
