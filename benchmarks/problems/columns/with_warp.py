"""Column solves in Warp. Its adjoint loses what a loop carries in variables, so arrays carry it."""

from collections.abc import Callable

import warp as wp

from . import RATIO

AXES = (1, 2, 0)  # Warp does not vectorise across columns, so it is faster with each contiguous
Field = wp.array3d(dtype=wp.float64)
ZERO, ONE, R = map(wp.float64, (0, 1, RATIO))  # a bare literal is a float32


@wp.kernel
def eliminate(old: Field, kappa: Field, factor: Field, value: Field):
    """Run the Thomas algorithm's forward elimination down one column."""
    j, i = wp.tid()
    levels = old.shape[2]
    first = R * kappa[j, i, 1]
    factor[j, i, 0] = first / (ONE + first)
    value[j, i, 0] = old[j, i, 0] / (ONE + first)
    for k in range(1, levels):
        below = R * kappa[j, i, k]
        above = wp.where(k + 1 < levels, R, ZERO) * kappa[j, i, wp.min(k + 1, levels - 1)]
        inverse = ONE / (ONE + above + below * (ONE - factor[j, i, k - 1]))
        factor[j, i, k] = above * inverse
        value[j, i, k] = (old[j, i, k] + below * value[j, i, k - 1]) * inverse


@wp.kernel
def substitute(factor: Field, value: Field, out: Field):
    """Run the back substitution up one column."""
    j, i = wp.tid()
    last = out.shape[2] - 1
    out[j, i, last] = value[j, i, last]
    for k in range(last - 1, -1, -1):
        out[j, i, k] = value[j, i, k] + factor[j, i, k] * out[j, i, k + 1]


@wp.kernel
def add_squares(c: Field, total: wp.array(dtype=wp.float64)):
    """Add a cell's square to the total."""
    j, i, k = wp.tid()
    wp.atomic_add(total, 0, c[j, i, k] * c[j, i, k])


def prepare(steps: int, c: wp.array, kappa: wp.array) -> Callable[[wp.array], None]:
    """Allocate every step's arrays, and return a function that adds J to its argument."""
    tracers = [c, *(wp.zeros_like(c) for _ in range(steps))]
    rows = [[wp.zeros_like(c), wp.zeros_like(c)] for _ in range(steps)]

    def run(total: wp.array) -> None:
        for n in range(steps):
            wp.launch(eliminate, c.shape[:2], [tracers[n], kappa], rows[n])
            wp.launch(substitute, c.shape[:2], rows[n], [tracers[n + 1]])
        wp.launch(add_squares, c.shape, [tracers[-1]], [total])

    return run
