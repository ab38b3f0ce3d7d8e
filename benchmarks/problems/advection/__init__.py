"""A tracer carried by a steady velocity in a periodic box, in flux form, by forward Euler.

Faces take the upwind WENO5 value of Jiang and Shu. The velocities `w`, `v` and `u` lie on the low
faces of a cell. J is the final variance of the tracer.
"""

from typing import Any

import numpy as np

COURANT = 0.05  # dt/dx
EPSILON = 1e-6


def fields(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The initial tracer, then w, v and u. Their signs are random, so both stencils are used."""
    return tuple(np.random.default_rng(0).uniform(-1, 1, (4, *shape)))


def weno5(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    """The value between `c` and `d`, for a flow from `a` to `e`. Takes numbers or JAX arrays."""
    beta0 = 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2
    beta1 = 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2
    beta2 = 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2
    w0 = 0.1 / (EPSILON + beta0) ** 2
    w1 = 0.6 / (EPSILON + beta1) ** 2
    w2 = 0.3 / (EPSILON + beta2) ** 2
    blend = w0 * (2 * a - 7 * b + 11 * c) + w1 * (5 * c - b + 2 * d) + w2 * (2 * c + 5 * d - e)
    return blend / (6 * (w0 + w1 + w2))
