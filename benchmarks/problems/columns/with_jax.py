"""Column solves in JAX: the Thomas algorithm as scans over the leading axis, of whole levels."""

import jax.numpy as jnp
from jax import Array, lax

from ..scanning import repeat
from . import RATIO

Pair = tuple[Array, Array]


def couplings(kappa: Array) -> Pair:
    """Return the coupling of each level to the one before it, and to the one after."""
    inner, wall = RATIO * kappa[1:], jnp.zeros_like(kappa[:1])
    return jnp.concatenate([wall, inner]), jnp.concatenate([inner, wall])


def thomas(below: Array, above: Array, c: Array) -> Array:
    """Solve the tridiagonal system of every column."""

    def eliminate(previous: Pair, level: tuple[Array, ...]) -> tuple[Pair, Pair]:
        (factor, value), (below, above, c) = previous, level
        inverse = 1 / (1 + above + below * (1 - factor))
        row = above * inverse, (c + below * value) * inverse
        return row, row

    def substitute(following: Array, row: Pair) -> Pair:
        factor, value = row
        value = value + factor * following
        return value, value

    zero = jnp.zeros_like(c[0])
    _, rows = lax.scan(eliminate, (zero, zero), (below, above, c))
    return lax.scan(substitute, zero, rows, reverse=True)[1]


def objective(steps: int, c: Array, kappa: Array) -> Array:
    """Return sum(c²) after `steps` steps."""
    below, above = couplings(kappa)

    def multiply(x: Array) -> Array:
        wall = jnp.zeros_like(x[:1])
        before, after = jnp.concatenate([wall, x[:-1]]), jnp.concatenate([x[1:], wall])
        return (1 + below + above) * x - below * before - above * after

    def step(c: Array) -> Array:
        # Its adjoint is one more solve, which is faster than differentiating the scans.
        return lax.custom_linear_solve(
            multiply, c, lambda _, b: thomas(below, above, b), symmetric=True
        )

    return (repeat(step, c, steps) ** 2).sum()


FORMULATIONS = {"scans in custom_linear_solve": objective}
