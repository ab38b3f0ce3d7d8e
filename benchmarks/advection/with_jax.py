"""WENO5 advection in JAX: each face's flux is computed once, from a stencil chosen beforehand."""

import jax
import jax.numpy as jnp
from jax import Array

from ..scanning import repeat
from . import COURANT, weno5


def flux_difference(c: Array, velocity: Array, axis: int) -> Array:
    padded = jnp.pad(c, [(3, 2) if a == axis else (0, 0) for a in range(3)], mode="wrap")
    cells = [jax.lax.slice_in_dim(padded, n, n + c.shape[axis], axis=axis) for n in range(6)]
    stencil = [jnp.where(velocity > 0, cells[n], cells[5 - n]) for n in range(5)]
    flux = velocity * weno5(*stencil)
    return jnp.roll(flux, -1, axis) - flux


def objective(steps: int, c: Array, *flow: Array) -> Array:
    def step(c: Array) -> Array:
        return c - COURANT * sum(flux_difference(c, u, axis) for axis, u in enumerate(flow))

    return repeat(jax.checkpoint(step), c, steps).var()


FORMULATIONS = {"pad and slice": objective}
