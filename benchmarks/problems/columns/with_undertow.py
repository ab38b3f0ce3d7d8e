"""Column solves in Undertow: a work item runs the Thomas algorithm down one column and back."""

from typing import NamedTuple

from undertow import ad
from undertow.kernels import CPU, CUDA, Array, index, kernel, launch, program

from . import RATIO


class Mixing(NamedTuple):
    """The diffusivity, dt/dz², and the solver's work space."""

    kappa: Array
    ratio: float
    scratch: Array


def coupling(k, j, i, mixing):
    """Return the coupling between levels k - 1 and k."""
    return mixing.ratio * mixing.kappa[k, j, i] if 0 < k < len(mixing.kappa) else 0.0


@kernel
def solve(new, old, mixing):
    """Take a backward Euler step in one column."""
    j, i = index()
    levels = len(new)
    factor, value = 0.0, 0.0
    for k in range(levels):
        below, above = coupling(k, j, i, mixing), coupling(k + 1, j, i, mixing)
        inverse = 1 / (1 + above + below * (1 - factor))
        factor = above * inverse
        value = (old[k, j, i] + below * value) * inverse
        mixing.scratch[k, j, i], new[k, j, i] = factor, value
    for k in range(levels - 2, -1, -1):
        value = new[k, j, i] + mixing.scratch[k, j, i] * value
        new[k, j, i] = value


@program
def step(new: Array, old: Array, mixing: Mixing) -> None:
    """Solve every column."""
    launch(new.arch, None, new.shape[1:], solve, new, old, mixing)


def objective(arch: CPU | CUDA, steps: int, snapshots: int | None, c: Array, kappa: Array) -> Array:
    """Return sum(c²) after `steps` steps."""
    old, new = c.copy(), arch.zeros(c.shape)
    mixing = Mixing(kappa, RATIO, arch.zeros(c.shape))
    for _ in ad.steps(steps, snapshots=snapshots):
        step(new, old, mixing)
        new, old = old, new
    return (old**2).sum()
