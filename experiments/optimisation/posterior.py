"""Invert half the Hessian of the cost, which gives the posterior covariance of the vector `x`.

That half is `P + G`. `P` is the identity on the entries that have a prior, and `G` is half the
Hessian of J, which is known only by its products. A small `G` is formed whole. A large one is
replaced by a low-rank approximation from below, so the errors that follow are upper bounds.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from undertow.model.core.types import Floats, Mask

#: A function that multiplies a vector by a symmetric matrix.
Product: TypeAlias = Callable[[Floats], Floats]
_FLAT = 1e-10  # a curvature below this, relative to those along the axes, constrains nothing
_INVOLVED = 1e-8  # a squared cosine with an unconstrained direction that is more than round-off
_NEGLIGIBLE = 1e-7  # a curvature that changes no error, relative to the prior's
_ROUND_OFF = 1e-15
_FIRST_ROUND, _ROUND = 10, 20  # Lanczos vectors between looks at what is still missing
_WIDE = 150  # the effective rank of a remainder that samples estimate better than more vectors do
_SLIGHT = 0.3  # the norm of a remainder that changes the errors by a few percent
_SAMPLE_TOLERANCE, _MAX_STEPS = 0.05, 200


class Posterior(NamedTuple):
    """The covariance of `x / scales`, as orthonormal `modes` in rows, each with its variance.

    The variance is infinite if nothing constrains the mode, and 1 across all the modes.
    """

    scales: Floats
    modes: Floats
    variances: Floats

    def root(self, vector: Floats) -> Floats:
        """Multiply by the symmetric root of the covariance, without its unconstrained part."""
        roots = np.sqrt(np.nan_to_num(self.variances, posinf=0))
        return np.asarray(vector + ((roots - 1) * (self.modes @ vector)) @ self.modes)

    def covariance(self, gradients: Floats) -> Floats:
        """Return the covariance of linear functions of `x`, with NaN where it has no meaning.

        `gradients` has a row for each. The variance of an unconstrained one is infinite.
        """
        roots = np.reshape([self.root(g * self.scales) for g in gradients], gradients.shape)
        return self.marked(roots @ roots.T, gradients)

    def marked(self, covariance: Floats, gradients: Floats) -> Floats:
        """Return a covariance with the functions that are unconstrained marked as such."""
        scaled = gradients * self.scales
        free = ((scaled @ self.modes[np.isinf(self.variances)].T) ** 2).sum(axis=1)
        (unconstrained,) = np.nonzero(free > _INVOLVED * (scaled**2).sum(axis=1))
        covariance[unconstrained] = covariance[:, unconstrained] = np.nan
        covariance[unconstrained, unconstrained] = np.inf
        return covariance

    def pointwise(self, change: Product, place: slice, prior: Floats | None) -> Floats:
        """Return the variance of each value of `change(x[place])`, given any `prior` variance."""
        constrained, free, spanned = np.zeros((3, *change(self.scales[place]).shape))
        for mode, variance in zip(self.modes, self.variances, strict=True):
            squares = change((mode * self.scales)[place]) ** 2
            spanned += squares
            if np.isinf(variance):
                free += squares
            else:
                constrained += variance * squares
        if prior is not None and len(self.modes) < len(self.scales):
            constrained += (prior - spanned).clip(0)
        return np.where(free > _INVOLVED * spanned, np.inf, constrained)


def from_matrix(
    curvature: Floats, has_prior: Mask, basis: Floats | None = None
) -> tuple[Posterior, bool]:
    """Return the posterior for a matrix `G`, and whether the cost curves down in some direction.

    With a `basis`, whose rows are orthonormal and begin with the axes that have no prior, `G` is
    the matrix within that subspace, and 0 outside it.
    """
    from scipy.linalg import null_space

    is_free = ~has_prior if basis is None else np.arange(len(basis)) < np.sum(~has_prior)
    # The scale of an entry without a prior is arbitrary, so give each a curvature of 1.
    diagonal = np.abs(np.diag(curvature))
    scales = np.where(is_free & (diagonal > 0), diagonal, 1) ** -0.5
    matrix = (curvature + curvature.T) / 2 * np.outer(scales, scales) + np.diag(1.0 * ~is_free)
    values, vectors = np.linalg.eigh(matrix[np.ix_(is_free, is_free)])
    flat = np.zeros((np.sum(is_flat := np.abs(values) < _FLAT), len(matrix)))
    flat[:, is_free] = vectors.T[is_flat]
    rest = null_space(flat) if len(flat) else np.eye(len(matrix))
    values, vectors = np.linalg.eigh(rest.T @ matrix @ rest)
    modes = np.vstack([flat, (rest @ vectors).T])
    with np.errstate(divide="ignore"):
        variances = np.concatenate([np.full(len(flat), np.inf), 1 / values.clip(0)])
    all_scales = np.ones(len(has_prior))
    all_scales[~has_prior] = scales[is_free]
    posterior = Posterior(all_scales, modes if basis is None else modes @ basis, variances)
    return posterior, bool((values <= 0).any())


class _Enough(Exception):
    """Ends a run of Lanczos, which has used its products or has nothing more to find."""


class _Explored:
    """An operator that keeps its products, as orthonormal `vectors` and their `images`."""

    def __init__(self, product: Product, size: int) -> None:
        self._product = product
        self.vectors, self.images = np.empty((2, 0, size))

    def unexplored(self, vector: Floats) -> Floats:
        for _ in range(2):  # the second pass removes the round-off of the first
            vector = vector - (self.vectors @ vector) @ self.vectors
        return vector

    def __call__(self, vector: Floats) -> Floats:
        new = self.unexplored(vector)
        if (norm := np.linalg.norm(new)) > 1e-10 * np.linalg.norm(vector):
            self.images = np.vstack([self.images, self._product(new / norm)])
            self.vectors = np.vstack([self.vectors, new / norm])
        return np.asarray((self.vectors @ vector) @ self.images)

    def factor(self, free: int) -> tuple[Floats, bool]:
        """Return `F` of Nyström's approximation `F.T @ F`, and whether a curvature is negative.

        The first `free` vectors are the axes without a prior, whose scales are arbitrary.
        """
        small = self.vectors @ self.images.T
        diagonal = np.abs(np.diag(small))
        diagonal[free:] = diagonal[free:].max(initial=0)
        scales = np.where(diagonal > 0, diagonal, 1) ** -0.5
        small = small * np.outer(scales, scales)
        values, vectors = np.linalg.eigh((small + small.T) / 2)
        noise = 10 * np.abs(small - small.T).max(initial=0) + _ROUND_OFF
        is_kept = values > noise
        factor = (vectors[:, is_kept] / np.sqrt(values[is_kept])).T @ (
            scales[:, None] * self.images
        )
        return factor, bool((values < -max(1e-6, 100 * noise)).any())


def low_rank(
    product: Product, has_prior: Mask, budget: int, may_stop_early: bool = False
) -> tuple[Posterior, bool, bool]:
    """Return the posterior from about `budget` products with `G`, besides one for each free entry.

    Also returned are whether they found all of `G`, and whether J curves down anywhere. If it
    `may_stop_early`, it does so once the remainder is slight, or is spread over many directions.
    """
    from scipy.linalg import orth
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

    explored, size = _Explored(product, len(has_prior)), len(has_prior)
    for entry in np.flatnonzero(~has_prior):
        explored(1.0 * (np.arange(size) == entry))
    axes, limit = explored.vectors, min(len(explored.vectors) + budget, size)
    round_end = len(axes)

    def negligible() -> float:
        # The lack of symmetry shows how precise the products are.
        small = explored.vectors[len(axes) :] @ explored.images[len(axes) :].T
        errors = 10 * np.abs(small - small.T) + _ROUND_OFF * np.abs(small)
        return _NEGLIGIBLE + float(errors.max(initial=0))

    def lanczos_product(vector: Floats) -> Floats:
        image = explored(vector.ravel() * has_prior) * has_prior
        # ARPACK would carry on from a random vector, which would differ between MPI ranks.
        is_exhausted = np.linalg.norm(explored.unexplored(image)) <= negligible()
        if is_exhausted or len(explored.vectors) >= round_end:
            raise _Enough
        return image

    random, is_complete = np.random.default_rng(0), False
    operator = LinearOperator((size, size), lanczos_product, dtype=float)
    while not is_complete and len(explored.vectors) < limit:
        start = explored.unexplored(random.normal(size=size))
        factor, _ = explored.factor(len(axes))
        # A random vector has a part along every direction, so it shows any that is still missing.
        missed = (explored(start) - (factor @ start) @ factor) * has_prior
        is_complete = bool(np.linalg.norm(missed) <= negligible() * np.sqrt(size))
        is_first, round_end = round_end == len(axes), limit
        if may_stop_early:
            # These estimate the remainder's trace and its Frobenius norm.
            trace, norm = start @ missed, np.linalg.norm(missed)
            if not is_first and (norm < _SLIGHT or trace**2 > _WIDE * norm**2):
                break
            round_end = min(limit, len(explored.vectors) + (_FIRST_ROUND if is_first else _ROUND))
        if not is_complete and (left := round_end - len(explored.vectors)):
            with contextlib.suppress(_Enough, ArpackNoConvergence):
                eigsh(operator, 1, v0=missed, ncv=min(left + 2, size), maxiter=1, which="LA")
    factor, curves_down = explored.factor(len(axes))
    basis = np.vstack([axes, orth((factor * has_prior).T).T if len(factor) else factor])
    within = factor @ basis.T
    posterior, _ = from_matrix(within.T @ within, has_prior, basis)
    return posterior, is_complete or len(explored.vectors) == size, curves_down


def _preconditioned(posterior: Posterior, product: Product, has_prior: Mask) -> Product:
    """Return half the Hessian in the variables in which `posterior` is the identity."""
    scales = posterior.scales

    def apply(vector: Floats) -> Floats:
        direction = scales * posterior.root(vector)
        return posterior.root(scales * (product(direction) + has_prior * direction))

    return apply


def solved_covariance(
    posterior: Posterior, product: Product, has_prior: Mask, gradients: Floats
) -> tuple[Floats, bool]:
    """Return what `posterior.covariance` only bounds if it is truncated, and if that converged."""
    from scipy.sparse.linalg import LinearOperator, cg

    apply, size = _preconditioned(posterior, product, has_prior), len(has_prior)
    operator = LinearOperator((size, size), apply, dtype=float)
    sides = np.reshape([posterior.root(g * posterior.scales) for g in gradients], gradients.shape)
    solved = [cg(operator, side, rtol=1e-3, maxiter=_MAX_STEPS) for side in sides]
    covariance = sides @ np.reshape([solution for solution, _ in solved], sides.shape).T
    has_converged = not any(status for _, status in solved)
    return posterior.marked((covariance + covariance.T) / 2, gradients), has_converged


def paired_sample(
    posterior: Posterior,
    product: Product,
    has_prior: Mask,
    changes: Callable[[Floats], Sequence[Floats]],
    seed: int,
) -> tuple[Sequence[Floats], Sequence[Floats], bool]:
    """Return the `changes` for one noise, under a truncated posterior and under the true one.

    The ratio of their spreads is the reduction that the truncation missed. The noise is ±1, so that
    the ratio is exact where errors are uncorrelated. Also returned is whether the sample converged.
    """
    noise = np.random.default_rng(seed).choice([-1.0, 1.0], len(has_prior))
    history = [changes(posterior.scales * posterior.root(noise))]
    apply = _preconditioned(posterior, product, has_prior)
    for step, estimate in enumerate(_inverse_root_times(apply, noise), 1):
        history.append(changes(posterior.scales * posterior.root(estimate)))
        # Judge the fields and not `x`, most of whose entries a smooth prior hides. Look back over
        # several steps, because each one changes little if the convergence is slow.
        pairs = zip(history[-1], history[3 * step // 4], strict=True)
        if step > 1 and all(
            np.linalg.norm(new - old) <= _SAMPLE_TOLERANCE * np.linalg.norm(new)
            for new, old in pairs
        ):
            return history[0], history[-1], True
    return history[0], history[-1], False


def _inverse_root_times(product: Product, vector: Floats) -> Iterator[Floats]:
    """Yield Lanczos's estimates of `A**-0.5 @ vector`, for `A` with eigenvalues of 1 or more."""
    explored, direction = _Explored(product, len(vector)), vector
    for _ in range(_MAX_STEPS):
        direction = explored.unexplored(explored(direction))
        small = explored.vectors @ explored.images.T
        values, vectors = np.linalg.eigh((small + small.T) / 2)
        weights = (explored.vectors @ vector) @ vectors / np.sqrt(values.clip(1))
        yield (vectors @ weights) @ explored.vectors
