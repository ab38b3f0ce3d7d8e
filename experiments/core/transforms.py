"""Map the optimiser's dimensionless vector to a control's value.

Data assimilation calls this a control variable transform. With a prior, it is a square root of the
prior's covariance, so the prior's penalty is the squared norm of the vector.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from undertow.model import Field, TimeSeries
from undertow.model.core.parameters import Parameter
from undertow.model.core.types import Floats, Mask
from undertow.model.fields.time_series import fields_in

from .controls import Control, ControlValue, is_number
from .correlations import correlation_root, gaussian_root
from .smoothing import smoothing_operator

#: A NumPy matrix, a SciPy sparse matrix or a SciPy `LinearOperator`.
_LinearMap: TypeAlias = Any
_MAX_CORRELATED_TIMES = 5000
_MAX_INTERVALS = 100_000
_SMOOTHING_SAMPLES = 2000
_OPTIONS_OF_FIELDS = "patterns", "smoothing", "correlation_length", "correlation_depth"


class ControlTransform:
    """The map from a dimensionless vector `x`, of `size` entries, to the value of one control.

    The change is linear in `x`. It is added to the starting value, or with `log` to its logarithm,
    so `x = 0` gives `start`. Values are handled as rows, with a row for each record and a column
    for each sea point of the whole grid. `run` holds the first and last time of the run, in s.
    """

    def __init__(self, control: Control, parameter: Parameter, run: tuple[float, float]) -> None:
        self.control, self.start = control, parameter.value
        self.times = _change_times(control, parameter, run)
        if control.interval:
            self.start = _resampled(parameter.value, self.times)
        fields, self._whole = fields_in(self.start), self._gather(self.start)
        self.wet = np.ones(self._whole.shape, bool)
        if fields:
            self.wet = fields[0].grid.whole_sea(fields[0].location)
        self.rows = self._whole[..., self.wet].reshape(max(len(fields), 1), -1)
        self._in_space = _basis_in_space(control, self.start)
        self._in_time = _basis_in_time(control, self.start, self.times)
        self._shape = self._in_time.shape[1], self._in_space.shape[1]
        self.size = math.prod(self._shape)
        prior, self.weights = self._split_prior()
        is_uniform = not (len(control.patterns) or np.ptp(self.rows) or np.ptp(self.weights))
        self.is_one_number = self.size == 1 and is_uniform

        low, high = (math.nan if end is None else end for end in control.bounds)
        self._limits = np.fmax(low, parameter.bounds[0]), np.fmin(high, parameter.bounds[1])
        if self.rows.min() < self._limits[0] or self.rows.max() > self._limits[1]:
            raise ValueError(f"`{control.name}` starts outside its bounds, {control.bounds}")
        if control.log and self.rows.min() <= 0:
            raise ValueError(f"`{control.name}` must start above 0 to be tuned by its logarithm")
        typical = 1.0 if control.log else float(np.sqrt(np.mean(self.rows**2)))
        # With no prior, a vector of norm 1 makes a typical change, whatever the control's size.
        self.scale = prior or (control.scale or typical) * math.sqrt(self.size)

    def _split_prior(self) -> tuple[float, Floats]:
        """Return the prior's largest value, or 0 if there is none, and its shape at sea points."""
        prior, name = self.control.prior, self.control.name
        if prior is None:
            return 0.0, np.ones(1)
        try:
            if np.isscalar(prior):
                values = np.array([prior], float)
            elif fields := fields_in(self.start):
                values = self._gather(Field(fields[0].grid, fields[0].location, prior))[self.wet]
            else:
                values = np.broadcast_to(np.array(prior, float), self.wet.shape).ravel()
        except (TypeError, ValueError) as error:
            raise ValueError(f"the prior of `{name}` does not fit it: {error}") from None
        if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
            raise ValueError(
                f"the prior of `{name}` must be positive, or 0 in places, and nowhere missing in "
                "the sea"
            )
        return float(values.max()), values / values.max()

    def _gather(self, values: ControlValue) -> Floats:
        """Return the values on the whole grid, because every rank runs the whole optimiser."""
        values, fields = np.array(values, float), fields_in(self.start)
        return np.asarray(fields[0].grid.tile.gathered(values) if fields else values)

    def from_rows(self, rows: Floats) -> ControlValue:
        """Return rows of values as the same type as `start`."""
        if is_number(self.start):
            return rows.item()
        values = np.zeros_like(self._whole)
        values[..., self.wet] = rows.reshape(*values.shape[: -self.wet.ndim], -1)
        if not (fields := fields_in(self.start)):
            return self.start.arch.array(values.astype(self.start.dtype))
        grid, location = fields[0].grid, fields[0].location
        if isinstance(self.start, TimeSeries):
            return self.start.with_records([Field(grid, location, record) for record in values])
        return Field(grid, location, values)

    def change(self, x: Floats) -> Floats:
        """Return the rows of the change that `x` makes: to the logarithm, if that is tuned."""
        in_space = (self._in_space @ x.reshape(self._shape).T).T
        return np.asarray(self.scale * self.weights * (self._in_time @ in_space))

    def _transposed_change(self, rows: Floats) -> Floats:
        rows = self._in_time.T @ (self.scale * self.weights * rows)
        return np.asarray((self._in_space.T @ rows.T).T.ravel())

    def _unclipped_rows(self, x: Floats) -> Floats:
        change = self.change(x)
        with np.errstate(over="ignore"):
            return self.rows * np.exp(change) if self.control.log else self.rows + change

    def rows_at(self, x: Floats) -> Floats:
        """Return the rows of the control's value at `x`, within its bounds."""
        return np.asarray(self._unclipped_rows(x).clip(*self._limits))

    def value(self, x: Floats) -> ControlValue:
        """Return the control's value at `x`, as the same type as `start`."""
        return self.from_rows(self.rows_at(x))

    def _slopes(self, x: Floats) -> Floats:
        """Return the derivative of each value with respect to its own change."""
        rows, (low, high) = self._unclipped_rows(x), self._limits
        is_free: Mask = self._has_box_bounds | ((low <= rows) & (rows <= high))
        return np.where(is_free, rows if self.control.log else 1.0, 0.0)

    def _to_rows(self, value: ControlValue) -> Floats:
        return self._gather(value)[..., self.wet].reshape(self.rows.shape)

    def gradient(self, x: Floats, value_gradient: ControlValue) -> Floats:
        """Convert a gradient with respect to the control's value to one with respect to `x`."""
        return self._transposed_change(self._slopes(x) * self._to_rows(value_gradient))

    def tangent(self, x: Floats, direction: Floats) -> ControlValue:
        """Return the derivative of the control's value at `x`, along a direction in `x`."""
        return self.from_rows(self._slopes(x) * self.change(direction))

    def curvature(self, x: Floats, value_gradient: ControlValue, direction: Floats) -> Floats:
        """Return this map's own part of a Hessian-vector product, which is 0 without `log`."""
        slopes = self._slopes(x) * self._to_rows(value_gradient) * self.control.log
        return self._transposed_change(slopes * self.change(direction))

    @functools.cached_property
    def prior_variance(self) -> Floats:
        """The rows of the variance of `change(x)`, for entries of `x` with a variance of 1."""
        in_space: Any = np.ones(self.rows.shape[1])
        if len(self.control.patterns):
            in_space = (self._in_space**2).sum(axis=1)
        elif self.control.smoothing:
            random, count = np.random.default_rng(0), _SMOOTHING_SAMPLES
            samples = (self._in_space @ random.normal(size=self._shape[1]) for _ in range(count))
            in_space = sum(sample**2 for sample in samples) / count
        in_time = (self._in_time * self._in_time).sum(axis=1)
        return np.outer(in_time, (self.scale * self.weights) ** 2 * in_space)

    def is_on_a_bound(self, x: Floats) -> bool:
        """Return whether any value that can change lies on one of the control's bounds at `x`."""
        rows = self.rows_at(x)[:, np.broadcast_to(self.weights > 0, self.rows.shape[1])]
        margin = 0 if self.control.log else 1e-12 * np.abs(self.rows).max()
        return any(np.isclose(rows, end, rtol=1e-9, atol=margin).any() for end in self._limits)

    @property
    def _has_box_bounds(self) -> bool:
        """Whether the bounds can be put on each entry of `x`. If not, values are clipped."""
        options = *_OPTIONS_OF_FIELDS, "correlation_time", "interval"
        return not any(_is_given(self.control, option) for option in options)

    def bounds(self) -> Floats:
        """Return the lower and upper bound of each entry of `x`, with shape `(size, 2)`."""
        ends = np.reshape(self._limits, (2, 1, 1))
        if not self._has_box_bounds:
            return np.tile([-np.inf, np.inf], (self.size, 1))
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.log(ends.clip(0) / self.rows) if self.control.log else ends - self.rows
            unbounded = np.reshape([-np.inf, np.inf], ends.shape)
            low, high = np.where(self.weights > 0, room / self.weights, unbounded)
        shared = tuple(axis for axis in range(2) if self._shape[axis] == 1)
        pairs = np.stack([low.max(axis=shared).ravel(), high.min(axis=shared).ravel()], axis=1)
        return np.asarray(pairs / self.scale)


def _is_given(control: Control, option: str) -> bool:
    return bool(len(control.patterns) if option == "patterns" else getattr(control, option))


def _change_times(control: Control, parameter: Parameter, run: tuple[float, float]) -> Floats:
    """Return the times at which a control changes independently. A steady change has none."""
    if control.interval:
        if not parameter.is_forcing:
            raise ValueError(f"`{control.name}` is not a forcing, so it cannot have an interval")
        if getattr(type(parameter.value), "around", TimeSeries.around) is not TimeSeries.around:
            raise ValueError(f"`{control.name}` has its own interpolation, so it has no interval")
        count = max(1, math.ceil((run[1] - run[0]) / control.interval - 1e-9))
        if count > _MAX_INTERVALS:
            raise ValueError(
                f"the interval of `{control.name}`, {control.interval:g} s, cuts the run into more "
                f"than {_MAX_INTERVALS:,} parts"
            )
        return run[0] + control.interval * np.arange(count + 1.0)
    if isinstance(parameter.value, TimeSeries) and not control.steady:
        return np.array(parameter.value.times)
    if control.correlation_time:
        raise ValueError(
            f"`{control.name}` is steady, so it has no correlation_time; give a forcing an interval"
        )
    return np.empty(0)


def _resampled(value: Field | TimeSeries, knots: Floats) -> TimeSeries:
    """Return a forcing unchanged between the first and last knot, but with a record at each."""
    if not isinstance(value, TimeSeries):
        return TimeSeries(knots, [value] * len(knots))
    own = np.array(value.times)
    if value.period:
        first, last = np.floor((knots[[0, -1]] - own[0]) / value.period)
        own = (own + value.period * np.arange(first, last + 1)[:, None]).ravel()
    times = np.union1d(knots, own[(knots[0] < own) & (own < knots[-1])])
    grid, location = value.records[0].grid, value.records[0].location
    records = [Field(grid, location, a + w * (b - a)) for a, b, w in map(value.around, times)]
    return TimeSeries(times, records, None, value.epoch, value.margin)


def _basis_in_time(control: Control, start: ControlValue, times: Floats) -> _LinearMap:
    """Return the linear map from the entries of `x` at one point to the records."""
    from scipy import interpolate, sparse

    if not times.size:
        return np.ones((max(len(fields_in(start)), 1), 1))
    knots = np.pad(times, 1, "edge")
    basis = sparse.csr_array(interpolate.BSpline.design_matrix(np.array(start.times), knots, 1))
    if not control.correlation_time:
        return basis
    if times.size > _MAX_CORRELATED_TIMES:
        raise ValueError(
            f"`{control.name}` changes at {times.size:,} times, and a correlation_time allows "
            f"{_MAX_CORRELATED_TIMES:,}; give it a longer interval"
        )
    return basis @ gaussian_root(times, control.correlation_time, start.period)


def _basis_in_space(control: Control, start: ControlValue) -> _LinearMap:
    """Return the linear map from one record's entries of `x` to its sea points."""
    import scipy.sparse

    patterns: Sequence[Any] = [1.0] if control.uniform else control.patterns
    if not (fields := fields_in(start)):
        kind = "one number" if is_number(start) else "an array that is not on the grid"
        for option in _OPTIONS_OF_FIELDS[0 if is_number(start) else 1 :]:
            if _is_given(control, option):
                raise ValueError(f"`{control.name}` is {kind}, so it has no {option}")
        if not len(patterns):
            return scipy.sparse.identity(math.prod(np.shape(start)), format="csr")
        return np.transpose([np.broadcast_to(p, np.shape(start)).ravel() for p in patterns])
    grid, location = fields[0].grid, fields[0].location
    wet = grid.whole_sea(location)
    if not wet.any():
        raise ValueError(f"`{control.name}` has no point in the sea")
    if control.correlation_depth and not grid.z_faces:
        raise ValueError(f"`{control.name}` has no levels, so it has no correlation_depth")
    if control.correlation_length or control.correlation_depth:
        scales = control.correlation_length, control.correlation_depth
        return correlation_root(grid, location, *scales)
    if control.smoothing:
        return smoothing_operator(grid, location, control.smoothing)
    if len(patterns):
        maps = (grid.tile.gathered(Field(grid, location, p).to_numpy()) for p in patterns)
        return np.transpose([values[wet] for values in maps])
    return scipy.sparse.identity(wet.sum(), format="csr")
