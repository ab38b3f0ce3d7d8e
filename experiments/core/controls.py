"""Define how tuning may change a parameter.

`Control` holds the user's options. `ControlTransform` turns them into a map from the optimiser's
dimensionless vector to the parameter's value, which data assimilation calls a control variable
transform.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from undertow.model import Field, TimeSeries
from undertow.model.core.parameters import Parameter
from undertow.model.core.types import FieldLike, Floats
from undertow.model.fields.time_series import fields_in

from .smoothing import smoothing_operator

#: The value of a control, or its gradient: a float, a `Field` or a `TimeSeries` of fields.
ControlValue: TypeAlias = Any
#: A NumPy matrix, a SciPy sparse matrix or a SciPy `LinearOperator`.
_LinearMap: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Control:
    """A parameter of the model to differentiate with respect to, with options for tuning it.

    The options matter only to `tune` and `Problem`. If you need none of them, give `Experiment`
    the plain name. A field changes independently at each sea point, unless you choose one of
    `uniform`, `patterns` and `smoothing`.

    Parameters
    ----------
    name : str
        One of the names in `model.parameters()`.
    bounds : (float or None, float or None), default (None, None)
        The lowest and highest values, in the parameter's units. The parameter's own bounds also
        apply. With `patterns` or `smoothing`, values are clipped to the bounds.
    log : bool, default False
        Tune the logarithm, so that changes are by factors. The parameter must start above 0, and
        `prior` and `scale` are then natural logarithms of factors.
    prior : float, optional
        The expected size of the change, in the parameter's units. The sum of the squares of
        `change / prior` is added to the cost. By default there is no such penalty.
    scale : float, optional
        A typical change, in the parameter's units, used where there is no `prior`. By default it
        is the root mean square of the starting value, or 1 with `log`. For a parameter that starts
        at 0, it is the change that would remove J at its starting slope.
    uniform : bool, default False
        Change a field by the same number everywhere.
    patterns : sequence of field-like, default ()
        Change a field by a weighted sum of these patterns, each anything that `Field.set` takes.
    smoothing : float, optional
        Change a field smoothly over this horizontal length, in m. Changes spread around land and
        not across it. By default there is no smoothing.
    steady : bool, default False
        Make the same change to every record of a `TimeSeries`.

    Raises
    ------
    ValueError
        If `prior`, `scale` or `smoothing` is not a positive number, if `bounds` is not a pair, or
        if more than one of `uniform`, `patterns` and `smoothing` is given.

    Examples
    --------
    >>> from undertow.experiments import Control
    >>> drag = Control("drag", log=True, bounds=(1e-5, 1e-2))
    >>> heat_flux = Control("heat_flux", steady=True, prior=50, smoothing=500e3)
    """

    name: str
    _: KW_ONLY
    bounds: tuple[float | None, float | None] = (None, None)
    log: bool = False
    prior: float | None = None
    scale: float | None = None
    uniform: bool = False
    patterns: Sequence[FieldLike] = ()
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


class ControlTransform:
    """The map from a dimensionless vector `x`, of `size` entries, to the value of one control.

    The change is `scale * basis @ x` for each record. It is added to the starting value, or with
    `log` to its logarithm, so `x = 0` gives the starting value.
    """

    def __init__(self, control: Control, parameter: Parameter) -> None:
        self.control, self._value = control, parameter.value
        fields = fields_in(parameter.value)
        self._start = self._gather(parameter.value)
        self._wet = fields[0].grid.whole_sea(fields[0].location) if fields else np.array(True)
        # The starting values, with a row for each record and a column for each sea point.
        self._rows = self._start[..., self._wet].reshape(max(len(fields), 1), -1)
        self._spread = _basis(control, fields)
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
        # With no prior, a vector of norm 1 makes a typical change, whatever the control's size.
        self.scale = control.prior or (control.scale or typical) * math.sqrt(self.size)

    def _gather(self, values: ControlValue) -> Floats:
        """Return the values on the whole grid, because every rank runs the whole optimiser."""
        values, fields = np.array(values, float), fields_in(self._value)
        return np.asarray(fields[0].grid.tile.gathered(values) if fields else values)

    def _unclipped_rows(self, x: Floats) -> Floats:
        change = self.scale * (self._spread @ x.reshape(self._shape).T).T
        with np.errstate(over="ignore"):
            return np.asarray(
                self._rows * np.exp(change) if self.control.log else self._rows + change
            )

    def value(self, x: Floats) -> ControlValue:
        """Return the control's value at `x`, as the same type as the parameter."""
        values, rows = self._start.copy(), self._unclipped_rows(x).clip(*self._limits)
        if not (fields := fields_in(self._value)):
            return rows.item()
        values[..., self._wet] = rows.reshape(*values.shape[: -self._wet.ndim], -1)
        grid, location = fields[0].grid, fields[0].location
        if isinstance(self._value, TimeSeries):
            return self._value.with_records([Field(grid, location, record) for record in values])
        return Field(grid, location, values)

    def gradient(self, x: Floats, value_gradient: ControlValue) -> Floats:
        """Convert a gradient with respect to the control's value to one with respect to `x`."""
        rows, (low, high) = self._unclipped_rows(x), self._limits
        slopes = self._gather(value_gradient)[..., self._wet].reshape(rows.shape)
        if not self._has_box_bounds:
            slopes = slopes * ((low <= rows) & (rows <= high))
        slopes = self.scale * (slopes * rows if self.control.log else slopes)
        slopes = slopes.sum(axis=0, keepdims=True) if self.control.steady else slopes
        return np.asarray((self._spread.T @ slopes.T).T.ravel())

    @property
    def _has_box_bounds(self) -> bool:
        """Whether the bounds can be put on each entry of `x`. If not, values are clipped."""
        return not (len(self.control.patterns) or self.control.smoothing)

    def bounds(self) -> Floats:
        """Return the lower and upper bound of each entry of `x`, with shape `(size, 2)`."""
        ends = np.reshape(self._limits, (2, 1, 1))
        if not self._has_box_bounds:
            return np.tile([-np.inf, np.inf], (self.size, 1))
        with np.errstate(divide="ignore"):
            low, high = np.log(ends.clip(0) / self._rows) if self.control.log else ends - self._rows
        shared = tuple(axis for axis in range(2) if self._shape[axis] == 1)
        pairs = np.stack([low.max(axis=shared).ravel(), high.min(axis=shared).ravel()], axis=1)
        return np.asarray(pairs / self.scale)


def _basis(control: Control, fields: Sequence[Field]) -> _LinearMap:
    """Return the linear map from one record's entries of `x` to its sea points."""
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
        return smoothing_operator(grid, location, control.smoothing)
    if len(patterns := [1.0] if control.uniform else control.patterns):
        maps = (grid.tile.gathered(Field(grid, location, p).to_numpy()) for p in patterns)
        return np.transpose([values[wet] for values in maps])
    return scipy.sparse.identity(wet.sum(), format="csr")
