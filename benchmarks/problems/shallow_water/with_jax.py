"""Shallow water in JAX: slices of padded fields, with each intermediate computed once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..scanning import checkpointed, repeat
from . import Parameters

State = tuple[Array, ...]
p = Parameters()


def pad(state: State) -> State:
    """Give each field a periodic halo one cell wide."""
    return tuple(jnp.pad(field, 1, mode="wrap") for field in state)


def diffused(c: Array) -> Array:
    """Return the interior of a padded field after one step of viscosity."""
    rate = p.dt * p.nu * p.rdx**2
    neighbours = c[1:-1, :-2] + c[1:-1, 2:] + c[:-2, 1:-1] + c[2:, 1:-1]
    return rate * neighbours + (1 - 4 * rate) * c[1:-1, 1:-1]


def advance(padded: State) -> State:
    """The interior, one step later. Each slice is a pad in the adjoint, so they are kept few."""
    u, v, h = padded
    h_sum, u2, v2 = h[:, :-1] + h[:, 1:], u[:-1] ** 2, v[:, :-1] ** 2
    U = u[:, 1:] * 0.5 * h_sum
    V = v[1:] * 0.5 * (h[:-1] + h[1:])
    curl = (jnp.diff(v[1:], axis=1) - jnp.diff(u[:, 1:], axis=0)) * p.rdx
    q = (p.f + curl) / (0.25 * (h_sum[:-1] + h_sum[1:]))
    qU = q[:-1] * 0.25 * (U[:-2] + U[1:-1])
    qV = q[:, :-1] * 0.25 * (V[:, :-2] + V[:, 1:-1])
    B = p.g * h[:-1, :-1] + 0.25 * (u2[:, :-1] + u2[:, 1:] + v2[:-1] + v2[1:])
    divergence = (jnp.diff(U[1:-1], axis=1) + jnp.diff(V[:, 1:-1], axis=0)) * p.rdx
    return (
        diffused(u) + p.dt * (qV[:-1] + qV[1:] - jnp.diff(B[1:], axis=1) * p.rdx),
        diffused(v) - p.dt * (qU[:, :-1] + qU[:, 1:] + jnp.diff(B[:, 1:], axis=0) * p.rdx),
        h[1:-1, 1:-1] - p.dt * divergence,
    )


def pad_each_step(checkpoint: Callable[..., Any], steps: int, *state: Array) -> Array:
    """Return J, carrying only the interiors from step to step."""
    u, _, _ = repeat(checkpoint(lambda state: advance(pad(state))), state, steps)
    return (u**2).sum()


def carry_halos(steps: int, *state: Array) -> Array:
    """Return J, carrying the padded fields from step to step."""
    u, _, _ = repeat(checkpointed(lambda padded: pad(advance(padded))), pad(state), steps)
    return (u[1:-1, 1:-1] ** 2).sum()


FORMULATIONS = {
    "pad each step": partial(pad_each_step, jax.checkpoint),
    "pad each step, CSE allowed": partial(pad_each_step, checkpointed),
    "carry the halos": carry_halos,
}
