"""Shallow water in JAX: slices of padded fields, with each intermediate computed once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..scanning import recomputed, repeat
from . import Parameters

State = tuple[Array, ...]
p = Parameters()


def pad(state: State) -> State:
    return tuple(jnp.pad(field, 1, mode="wrap") for field in state)


def viscosity(c: Array) -> Array:
    neighbours = c[1:-1, :-2] + c[1:-1, 2:] + c[:-2, 1:-1] + c[2:, 1:-1]
    return p.nu * p.rdx**2 * (neighbours - 4 * c[1:-1, 1:-1])


def advance(padded: State) -> State:
    """The interior, one step later."""
    u, v, h = padded
    U = u[:, 1:] * 0.5 * (h[:, :-1] + h[:, 1:])
    V = v[1:] * 0.5 * (h[:-1] + h[1:])
    curl = (v[1:, 1:] - v[1:, :-1] - u[1:, 1:] + u[:-1, 1:]) * p.rdx
    q = (p.f + curl) / (0.25 * (h[1:, 1:] + h[1:, :-1] + h[:-1, 1:] + h[:-1, :-1]))
    qU = q * 0.5 * (U[:-1] + U[1:])
    qV = q * 0.5 * (V[:, :-1] + V[:, 1:])
    K = 0.25 * (u[:-1, :-1] ** 2 + u[:-1, 1:] ** 2 + v[:-1, :-1] ** 2 + v[1:, :-1] ** 2)
    B = p.g * h[:-1, :-1] + K
    du = 0.5 * (qV[:-1, :-1] + qV[1:, :-1]) - (B[1:, 1:] - B[1:, :-1]) * p.rdx + viscosity(u)
    dv = -0.5 * (qU[:-1, :-1] + qU[:-1, 1:]) - (B[1:, 1:] - B[:-1, 1:]) * p.rdx + viscosity(v)
    dh = -(U[1:-1, 1:] - U[1:-1, :-1] + V[1:, 1:-1] - V[:-1, 1:-1]) * p.rdx
    return tuple(a[1:-1, 1:-1] + p.dt * da for a, da in zip(padded, (du, dv, dh), strict=True))


def pad_each_step(checkpoint: Callable[..., Any], steps: int, *state: Array) -> Array:
    u, _, _ = repeat(checkpoint(lambda state: advance(pad(state))), state, steps)
    return (u**2).sum()


def carry_halos(steps: int, *state: Array) -> Array:
    u, _, _ = repeat(recomputed(lambda padded: pad(advance(padded))), pad(state), steps)
    return (u[1:-1, 1:-1] ** 2).sum()


FORMULATIONS = {
    "pad each step": partial(pad_each_step, jax.checkpoint),
    "pad each step, CSE allowed": partial(pad_each_step, recomputed),
    "carry the halos": carry_halos,
}
