"""Find the posterior errors of a tuned problem, and name what the data leaves open."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.experiments.core.transforms import ControlTransform
from undertow.kernels import KernelError
from undertow.model.core.types import Floats

from .history import control_variable
from .posterior import Posterior, from_matrix, low_rank, paired_sample, solved_covariance
from .problem import Evaluation, Problem

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger("undertow")
HESSIANS = "full", "gauss-newton"
_FEW = 20  # unknowns, for which the full Hessian is the default
_MAX_EXACT = 300  # unknowns or observations, for which nothing is truncated by default
_MAX_MODES, _DEFAULT_SAMPLES = 200, 8  # if there are more of both
_UNCONSTRAINED = 0.9  # the fraction of its prior error that an unconstrained control keeps


class Uncertainty:
    """The errors of a problem's controls. It checks its options at once, before any search.

    After `find`, `warnings` lists what the user should know about them.
    """

    def __init__(
        self, problem: Problem, hessian: str | None, modes: int | None, samples: int | None
    ) -> None:
        self._samples = samples or _DEFAULT_SAMPLES
        self._problem, self._modes, size = problem, modes, len(problem.start)
        transforms = problem.variations
        priors = [transform.control.prior is not None for transform in transforms.values()]
        self._has_prior = np.array(priors)[problem.owners]
        self._is_dense = size <= (modes or _MAX_EXACT) or not any(priors)
        self._is_full = hessian == "full" or (hessian is None and size <= _FEW and self._is_dense)
        if (free := np.sum(~self._has_prior)) > max(modes or 0, _MAX_EXACT):
            name = max(
                transforms, key=lambda n: transforms[n].size * (transforms[n].control.prior is None)
            )
            raise ValueError(
                f"errors can be found for {_MAX_EXACT} unknowns without a prior, not {free:,}; "
                f"give `{name}` a prior, or a few patterns"
            )
        if self._is_full and not self._is_dense:
            raise ValueError(
                f"the full Hessian of {size:,} unknowns takes as many products; allow that many "
                'modes, or use the Hessian "gauss-newton"'
            )
        fitted = [problem._cases[n] for n in problem._fitted]
        factors = {
            sum(case.penalties.get(name, 0) for case in fitted) or 1.0
            for name, has_prior in zip(transforms, priors, strict=True)
            if has_prior
        }
        if len(factors) > 1:
            raise ValueError("for errors, every Penalty must have the factor of the other priors")
        self._factor, self._count = max(factors, default=1.0), 0
        self.warnings: list[str] = []
        self._is_complete = True

    def require_derivatives(self) -> None:
        """Refuse a model without the derivatives for the errors, before a search is spent on it."""
        self._problem._call(self._problem._fitted, "require_curvature", self._problem.start)

    def _product(self, direction: Floats) -> Floats:
        problem, self._count = self._problem, self._count + 1
        if self._count % 10 == 0:
            log.info("finding the errors: product %d with the Hessian", self._count)
        parts = problem._call(problem._fitted, "curvature", self._x, direction, False)
        return np.asarray(np.sum(parts, axis=0) / self._factor)

    def _from_matrix(self, is_full: bool) -> tuple[Posterior, bool]:
        parts = self._problem._call(self._problem._fitted, "curvature_matrix", self._x, is_full)
        return from_matrix(np.sum(parts, axis=0) / self._factor, self._has_prior)

    def _try_full_hessian(self) -> None:
        """Replace the Gauss-Newton posterior by that of the full Hessian, or say why not."""
        try:
            full, is_indefinite = self._from_matrix(is_full=True)
        except KernelError as error:
            fault = f"cannot be found ({error})"
        else:
            if not is_indefinite:
                self._posterior, self._method = full, "the full Hessian"
                return
            fault = "is not positive definite"
        self.warnings.append(
            f"the full Hessian {fault}, so the errors are from the Gauss-Newton one"
        )

    def find(self, best: Evaluation) -> None:
        """Find the posterior at the end of the search."""
        problem, self._x, self._method = self._problem, best.x, "the Gauss-Newton Hessian"
        log.info("finding the errors of %d unknowns", len(best.x))
        self._at_bounds = [
            name
            for name, part in problem._split(best.x).items()
            if problem.variations[name].is_on_a_bound(part)
        ]
        cases = [problem._cases[n] for n in problem._fitted]
        if self._is_dense:
            self._posterior, curves_down = self._from_matrix(is_full=False)
            # If the search ends just off the floor of a flat valley, only this shows it as flat.
            if self._is_full and np.isfinite(self._posterior.variances).all():
                self._try_full_hessian()
        else:
            rank = sum(c.observation_count if c.is_least_squares else np.inf for c in cases)
            budget = self._modes or (2 * int(rank) + 10 if rank <= _MAX_EXACT else 0)
            self._posterior, self._is_complete, curves_down = low_rank(
                self._product, self._has_prior, budget or _MAX_MODES, may_stop_early=not budget
            )
            self._method = f"a Gauss-Newton update of the prior by {self._count} Lanczos vectors"
            self._method += "" if self._is_complete else f" and {self._samples} samples of the rest"
        if curves_down:
            self.warnings.append("J curves down in some direction, so the errors are not reliable")
        for name in self._at_bounds:
            self.warnings.append(f"`{name}` sits on a bound, which its error does not allow for")
        is_inside = (problem.bounds[:, 0] + 1e-9 < best.x) & (best.x < problem.bounds[:, 1] - 1e-9)
        slope = best.gradient * is_inside * self._posterior.scales / (2 * self._factor)
        # This is Newton's step in standard deviations, which a truncation would overstate.
        distance = np.linalg.norm(self._posterior.root(slope))
        if self._is_complete and distance > 1:
            self.warnings.append(
                f"the search stopped about {distance:.2g} standard deviations from the minimum; "
                "resume it with more iterations or a lower tolerance"
            )

    def covariance(self, gradients: Floats) -> Floats:
        """Return the covariance of the linear functions of `x` whose gradients are the rows."""
        if self._is_complete:
            return self._posterior.covariance(gradients)
        covariance, has_converged = solved_covariance(
            self._posterior, self._product, self._has_prior, gradients
        )
        self._note_convergence(has_converged)
        return covariance

    def _note_convergence(self, has_converged: bool) -> None:
        message = "the errors have not converged, so they are not reliable; allow more modes"
        if not has_converged and message not in self.warnings:
            self.warnings.append(message)

    def _variances(self, names: Sequence[str]) -> dict[str, Floats]:
        """Return the variance of each change that the named controls make."""
        parts = [(self._problem.variations[name], self._problem._places[name]) for name in names]
        variances = [
            self._posterior.pointwise(
                t.change, place, None if t.control.prior is None else t.prior_variance
            )
            for t, place in parts
        ]
        if names and not self._is_complete:
            ratios = self._missed_reductions(lambda x: [t.change(x[place]) for t, place in parts])
            variances = [v * ratio for v, ratio in zip(variances, ratios, strict=True)]
        return dict(zip(names, variances, strict=True))

    def _missed_reductions(self, changes: Callable[[Floats], Sequence[Floats]]) -> list[Floats]:
        """Return the true variance of some changes over the truncated one, from samples."""
        sums = [np.zeros((2, *change.shape)) for change in changes(self._x)]
        for n in range(1, self._samples + 1):
            log.info("finding the errors: sample %d of %d", n, self._samples)
            *pair, has_converged = paired_sample(
                self._posterior, self._product, self._has_prior, changes, seed=n
            )
            self._note_convergence(has_converged)
            for total, *both in zip(sums, *pair, strict=True):
                total += np.square(both)
        return [
            np.divide(true, truncated, np.ones_like(true), where=truncated > 0).clip(max=1)
            for truncated, true in sums
        ]

    def dataset(self) -> xr.Dataset:
        """Return the errors of the controls, their correlations and the factored covariance."""
        import xarray as xr

        problem, transforms = self._problem, self._problem.variations
        scalars = [name for name, transform in transforms.items() if transform.is_one_number]
        axes = np.zeros((len(scalars), len(self._x)))
        axes[range(len(scalars)), [problem._places[name].start for name in scalars]] = 1
        covariance = self.covariance(axes)
        variances = self._variances([name for name in transforms if name not in scalars])
        for name, variance in zip(scalars, np.diag(covariance), strict=True):
            variances[name] = variance * transforms[name].prior_variance
        variables: dict[str, Any] = {}
        unconstrained = self._combinations(scalars, covariance)
        for name, part in problem._split(self._x).items():
            transform, std = transforms[name], np.sqrt(variances[name])
            own = std * transform.rows_at(part) if transform.control.log else std
            variables[f"{name}_std"] = control_variable(
                problem, name, own, "posterior standard deviation of"
            )
            if transform.control.prior is not None:
                prior = np.sqrt(transform.prior_variance)
                kept = np.divide(std, prior, np.ones_like(std), where=prior > 0)
                reduction = control_variable(
                    problem, name, 1 - kept, "reduction of the prior error in"
                )
                variables[f"{name}_error_reduction"] = reduction.assign_attrs(units="1")
                if name not in scalars and kept.min() > _UNCONSTRAINED:
                    unconstrained.append(name)
        if scalars:
            with np.errstate(invalid="ignore"):
                stds = np.sqrt(np.diag(covariance))
                correlation = covariance / np.outer(stds, stds)
            labels = {"units": "1", "long_name": "posterior correlation"}
            coordinates = dict.fromkeys(("control", "other_control"), scalars)
            variables["correlation"] = xr.DataArray(
                correlation, coordinates, [*coordinates], attrs=labels
            )
        dimensions = ("number",), ("mode", "number"), ("mode",)
        for field, axis, values in zip(Posterior._fields, dimensions, self._posterior, strict=True):
            variables[f"posterior_{field}"] = axis, values, {"comment": "for `predict`"}
        attributes = {
            "uncertainty": self._method,
            "posterior_is_complete": int(self._is_complete),
            "unconstrained": json.dumps(unconstrained),
            "at_bounds": json.dumps(self._at_bounds),
        }
        return xr.Dataset(variables, attrs=attributes)

    def _combinations(self, scalars: Sequence[str], covariance: Floats) -> list[str]:
        """Describe the directions that nothing constrains, and those that only the priors do."""
        posterior, problem = self._posterior, self._problem
        flat = _sparse_basis(posterior.modes[np.isinf(posterior.variances)], 1e-4)
        found = [*dict.fromkeys(self._describe(each * posterior.scales) for each in flat)]
        self.warnings += [f"neither the data nor a prior constrains {each}" for each in found]
        entries = np.array([problem._places[name].start for name in scalars], int)
        has_prior = self._has_prior[entries]
        values, vectors = np.linalg.eigh(covariance[np.ix_(has_prior, has_prior)])
        for weights in _sparse_basis(vectors.T[values > _UNCONSTRAINED**2], 0.2):
            direction = np.zeros(len(self._x))
            direction[entries[has_prior]] = weights
            found.append(self._describe(direction))
        return found

    def _describe(self, direction: Floats) -> str:
        """Put a direction into words, as in "raising a by 2 with lowering b by 0.5"."""
        parts, x = self._problem._split(direction), self._problem._split(self._x)
        moved = {n: t for n, t in self._problem.variations.items() if parts[n].any()}
        if len(moved) == 1 or not all(transform.is_one_number for transform in moved.values()):
            return " with ".join(n if t.is_one_number else f"part of {n}" for n, t in moved.items())
        changes = {name: _change(t, x[name], parts[name]) for name, t in moved.items()}
        sign = np.sign(next(iter(changes.values())))
        return (
            " and ".join(
                f"{'raising' if change * sign > 0 else 'lowering'} {name} by {abs(change):.3g}"
                for name, change in changes.items()
            )
            + " together"
        )


def _change(transform: ControlTransform, x: Floats, direction: Floats) -> float:
    """Return the first-order change of a scalar control along a direction, in its own units."""
    slope = transform.rows_at(x).flat[0] if transform.control.log else 1
    return float(slope * transform.change(direction).flat[0])


def _sparse_basis(vectors: Floats, least: float) -> Floats:
    """Recombine rows so that each has few entries, and drop the entries under `least`."""
    from scipy.linalg import qr

    if not len(vectors):
        return vectors
    pivots = np.sort(qr(vectors, mode="r", pivoting=True)[1][: len(vectors)])
    reduced = np.linalg.solve(vectors[:, pivots], vectors)
    return np.where(np.abs(reduced) >= least, reduced, 0)
