"""`Control`: how tuning may change a parameter, as a map from plain numbers of about 1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from undertow.model import Field, TimeSeries
from undertow.model.core.parameters import Parameter
from undertow.model.core.types import Floats
from undertow.model.fields.time_series import fields_in

from .smoothing import smoother


@dataclass(frozen=True, eq=False)
class Control:
    """One of the model's `parameters()`. The options matter only to tuning.

    With `log`, changes are by factors, and `prior` and `scale` are natural logarithms. `prior` is
    the expected change: the sum of squares of the change over it is added to J. Without one,
    `scale` is a typical change, by default the size of the value.

    A field changes at each point on its own, unless by one number if it is `uniform`, by a sum of
    `patterns`, or smoothly over `smoothing` metres. A `steady` change is the same in all the
    records of a series.
    """

    name: str
    _: KW_ONLY
    bounds: tuple[float | None, float | None] = (None, None)
    log: bool = False
    prior: float | None = None
    scale: float | None = None
    uniform: bool = False
    patterns: Sequence[Any] = ()
    smoothing: float | None = None
    steady: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise ValueError(f"a control is the name of a parameter, not {self.name!r}")
        for option in ("prior", "scale", "smoothing"):
            value = getattr(self, option)
            if value is not None and (np.ndim(value) or not 0 < value < math.inf):
                raise ValueError(f"the {option} of `{self.name}` must be positive, and one number")
        if not isinstance(self.bounds, Sequence | np.ndarray) or len(self.bounds) != 2:
            raise ValueError(f"the bounds of `{self.name}` must be a pair, not {self.bounds!r}")
        if sum(map(bool, (self.uniform, len(self.patterns), self.smoothing))) > 1:
            raise ValueError(f"`{self.name}` can have only one of uniform, patterns and smoothing")


class Variation:
    """A control's values as a function of `size` numbers, which are 0 at the start."""

    def __init__(self, control: Control, parameter: Parameter) -> None:
        self.control, self._value = control, parameter.value
        fields = fields_in(parameter.value)
        self._start = self._whole(parameter.value)
        self._wet = fields[0].grid.whole_sea(fields[0].location) if fields else np.array(True)
        # A row for each record, of the points in the sea.
        self._rows = self._start[..., self._wet].reshape(max(len(fields), 1), -1)
        self._spread = _spreading(control, fields)
        self._shape = 1 if control.steady else len(self._rows), self._spread.shape[1]
        self.size = math.prod(self._shape)
        self.is_one_number = self.size == 1 and not len(control.patterns) and not np.ptp(self._rows)

        low, high = (math.nan if end is None else end for end in control.bounds)
        self._limits = np.fmax(low, parameter.bounds[0]), np.fmin(high, parameter.bounds[1])
        if self._rows.min() < self._limits[0] or self._rows.max() > self._limits[1]:
            raise ValueError(f"`{control.name}` starts outside its bounds, {control.bounds}")
        if control.log and self._rows.min() <= 0:
            raise ValueError(f"`{control.name}` must start above 0 to be tuned by its logarithm")
        typical = 1.0 if control.log else float(np.sqrt(np.mean(self._rows**2)))
        # With no prior, a vector of length 1 makes a typical change, whatever the control's size.
        self.scale = control.prior or (control.scale or typical) * math.sqrt(self.size)

    def _whole(self, values: Any) -> Floats:
        """The optimiser runs on every rank, with all the numbers."""
        values, fields = np.array(values, float), fields_in(self._value)
        return np.asarray(fields[0].grid.tile.gathered(values) if fields else values)

    def _rows_for(self, x: Floats) -> Floats:
        change = self.scale * (self._spread @ x.reshape(self._shape).T).T
        with np.errstate(over="ignore"):
            return np.asarray(
                self._rows * np.exp(change) if self.control.log else self._rows + change
            )

    def value(self, x: Floats) -> Any:
        """Of the same kind as the parameter."""
        values, rows = self._start.copy(), self._rows_for(x).clip(*self._limits)
        if not (fields := fields_in(self._value)):
            return rows.item()
        values[..., self._wet] = rows.reshape(*values.shape[: -self._wet.ndim], -1)
        grid, location = fields[0].grid, fields[0].location
        if isinstance(self._value, TimeSeries):
            return self._value.with_records([Field(grid, location, record) for record in values])
        return Field(grid, location, values)

    def gradient(self, x: Floats, of_value: Any) -> Floats:
        rows, (low, high) = self._rows_for(x), self._limits
        slopes = self._whole(of_value)[..., self._wet].reshape(rows.shape)
        if not self._has_box_bounds:
            slopes = slopes * ((low <= rows) & (rows <= high))
        slopes = self.scale * (slopes * rows if self.control.log else slopes)
        slopes = slopes.sum(axis=0, keepdims=True) if self.control.steady else slopes
        return np.asarray((self._spread.T @ slopes.T).T.ravel())

    @property
    def _has_box_bounds(self) -> bool:
        """Otherwise the values are clipped."""
        return not (len(self.control.patterns) or self.control.smoothing)

    def bounds(self) -> Floats:
        """The least and the greatest of each number."""
        ends = np.reshape(self._limits, (2, 1, 1))
        if not self._has_box_bounds:
            return np.tile([-np.inf, np.inf], (self.size, 1))
        with np.errstate(divide="ignore"):
            low, high = np.log(ends.clip(0) / self._rows) if self.control.log else ends - self._rows
        shared = tuple(axis for axis in range(2) if self._shape[axis] == 1)
        pairs = np.stack([low.max(axis=shared).ravel(), high.min(axis=shared).ravel()], axis=1)
        return np.asarray(pairs / self.scale)


def _spreading(control: Control, fields: Sequence[Field]) -> Any:
    """The linear map from a record's numbers to its points in the sea."""
    import scipy.sparse

    if not fields:
        if len(control.patterns) or control.smoothing:
            raise ValueError(f"`{control.name}` is one number, so it has no patterns or smoothing")
        return np.ones((1, 1))
    grid, location = fields[0].grid, fields[0].location
    wet = grid.whole_sea(location)
    if not wet.any():
        raise ValueError(f"`{control.name}` has no point in the sea")
    if control.smoothing:
        return smoother(grid, location, control.smoothing)
    if len(patterns := [1.0] if control.uniform else control.patterns):
        maps = (grid.tile.gathered(Field(grid, location, p).to_numpy()) for p in patterns)
        return np.transpose([values[wet] for values in maps])
    return scipy.sparse.identity(wet.sum(), format="csr")
