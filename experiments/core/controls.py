"""Define `Control`, which holds the user's options for how tuning may change a parameter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from undertow.kernels import Array
from undertow.model.core.types import FieldLike
from undertow.model.fields.time_series import fields_in

#: The value of a control, or its gradient: a float, an `Array`, a `Field` or a `TimeSeries`.
ControlValue: TypeAlias = Any
_SIZES = "scale smoothing correlation_length correlation_depth correlation_time interval".split()


def is_number(value: ControlValue) -> bool:
    """Return whether a parameter's value is one number, and not an array, a field or a series."""
    return not (fields_in(value) or (isinstance(value, Array | np.ndarray) and value.ndim))


@dataclass(frozen=True, eq=False)
class Control:
    """A parameter of the model to differentiate with respect to, with options for tuning it.

    The options matter only to `tune` and `Problem`. If you need none of them, give `Experiment`
    the plain name. A field changes independently at each sea point, unless you choose
    `uniform`, `patterns`, `smoothing` or a correlation scale.

    Parameters
    ----------
    name : str
        One of the names in `model.controls()`.
    bounds : (float or None, float or None), default (None, None)
        The lowest and highest values, in the parameter's units. The parameter's own bounds also
        apply. With `patterns`, `smoothing`, `interval` or a correlation scale, values are clipped
        to the bounds.
    log : bool, default False
        Tune the logarithm, so that changes are by factors. The parameter must start above 0, and
        `prior` and `scale` are then natural logarithms of factors.
    prior : float, array, callable or xarray.DataArray, optional
        The standard deviation of the starting value's error, in the parameter's units. For a field
        it is anything that `Field.set` takes, and where it is 0 the field is held fixed. Without
        correlations, the sum of the squares of `change / prior` is added to the cost. By default
        there is no such penalty.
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
        not across it. The change has the size of the prior only on average, so with a prior prefer
        `correlation_length`. By default there is no smoothing.
    steady : bool, default False
        Make the same change to every record of a `TimeSeries`.
    correlation_length, correlation_depth, correlation_time : float, optional
        The scales `L` over which changes are correlated: horizontally and vertically in m, and in
        time in s. The correlation at a distance `r` is about `exp(-r**2 / (2 * L**2))`, with
        distances measured around land. The variance is still that of `prior` at every point.
    interval : float, optional
        Change a forcing, steady or not, at this interval in s from the start of the run, and
        linearly in between. By default each of the forcing's own records changes.

    Raises
    ------
    ValueError
        If a size is not a positive number, if `bounds` is not a pair, or if two options conflict.

    Examples
    --------
    >>> from undertow.experiments import Control
    >>> drag = Control("drag", log=True, bounds=(1e-5, 1e-2))
    >>> heat_flux = Control("heat_flux", steady=True, prior=50, smoothing=500e3)
    >>> wind = Control("taux", prior=0.02, correlation_length=500e3, interval=864000)
    """

    name: str
    _: KW_ONLY
    bounds: tuple[float | None, float | None] = (None, None)
    log: bool = False
    prior: FieldLike = None
    scale: float | None = None
    uniform: bool = False
    patterns: Sequence[FieldLike] = ()
    smoothing: float | None = None
    steady: bool = False
    correlation_length: float | None = None
    correlation_depth: float | None = None
    correlation_time: float | None = None
    interval: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise ValueError(f"a control is the name of a parameter, not {self.name!r}")
        for option in [*_SIZES, *["prior"] * isinstance(self.prior, Real | str)]:
            value = getattr(self, option)
            is_a_size = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "fiu"
            if value is not None and not (is_a_size and 0 < value < math.inf):
                raise ValueError(f"the {option} of `{self.name}` must be positive, and one number")
        if not isinstance(self.bounds, Sequence | np.ndarray) or len(self.bounds) != 2:
            raise ValueError(f"the bounds of `{self.name}` must be a pair, not {self.bounds!r}")
        if sum(map(bool, (self.uniform, len(self.patterns), self.smoothing))) > 1:
            raise ValueError(f"`{self.name}` can have only one of uniform, patterns and smoothing")
        is_correlated = self.correlation_length or self.correlation_depth
        if is_correlated and (self.uniform or len(self.patterns) or self.smoothing):
            raise ValueError(
                f"`{self.name}` has a correlation scale in space, so it cannot also have uniform, "
                "patterns or smoothing"
            )
        if self.steady and (self.interval or self.correlation_time):
            raise ValueError(f"`{self.name}` is steady, so it has no interval or correlation_time")
