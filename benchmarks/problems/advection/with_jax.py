"""WENO5 advection in JAX: each face's flux is computed once, from a stencil chosen beforehand."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..scanning import checkpointed, repeat
from . import COURANT, weno5


def wrap(field: Array, axis: int, widths: tuple[int, int]) -> Array:
    """Pad one axis periodically."""
    return jnp.pad(field, [widths if a == axis else (0, 0) for a in range(3)], mode="wrap")


def upwind_flux(velocity: Array, cells: list[Array]) -> Array:
    """Return the fluxes through faces, from the six cells around each."""
    return velocity * weno5(*(jnp.where(velocity > 0, cells[n], cells[5 - n]) for n in range(5)))


def objective(
    checkpoint: Callable[..., Any], flux: Callable[..., Array], steps: int, c: Array, *flow: Array
) -> Array:
    """Return the tracer's variance after `steps` steps."""
    # Computing the last face twice is several times faster than rolling the fluxes.
    faces = [wrap(velocity, axis, (0, 1)) for axis, velocity in enumerate(flow)]

    def flux_difference(c: Array, axis: int) -> Array:
        padded, count = wrap(c, axis, (3, 3)), c.shape[axis] + 1
        cells = [jax.lax.slice_in_dim(padded, n, n + count, axis=axis) for n in range(6)]
        return jnp.diff(flux(faces[axis], cells), axis=axis)

    def step(c: Array) -> Array:
        return c - COURANT * sum(flux_difference(c, axis) for axis in range(3))

    return repeat(checkpoint(step), c, steps).var()


FORMULATIONS = {
    "checkpointed steps": partial(objective, jax.checkpoint, upwind_flux),
    "checkpointed fluxes": partial(objective, checkpointed, jax.checkpoint(upwind_flux)),
}
