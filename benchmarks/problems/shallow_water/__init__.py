"""Nonlinear shallow water on a doubly periodic C grid, by forward Euler. J is the final sum(u²).

`u[j, i]` lies on the west face of cell `(j, i)`, `v` on its south face, and the potential
vorticity at its south-west corner.
"""

from typing import NamedTuple

import numpy as np


class Parameters(NamedTuple):
    """The time step, the grid spacing and the physical constants, in SI units."""

    dt: float = 20.0
    rdx: float = 1e-4  # 1/dx
    g: float = 9.81
    f: float = 1e-4
    nu: float = 500.0


def fields(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The initial u, v and h."""
    u, v, eta = 0.1 * np.random.default_rng(0).standard_normal((3, *shape))
    return u, v, 100 + eta
