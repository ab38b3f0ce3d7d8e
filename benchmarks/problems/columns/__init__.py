"""Vertical diffusion by backward Euler, with no flux at the ends. J is the final sum(c²).

`kappa[k]` lies between levels `k - 1` and `k`, so `kappa[0]` plays no part. Every side solves the
whole tridiagonal system at each step, as it must in a model whose diffusivity follows the flow.
"""

import numpy as np

RATIO = 0.5  # dt/dz²


def fields(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The initial tracer, and the diffusivity."""
    random = np.random.default_rng(0)
    return random.standard_normal(shape), random.uniform(0.1, 2, shape)
