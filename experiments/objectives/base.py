"""Define the base class of objectives, their sums, and their means over time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Protocol, TypeAlias

import numpy as np

from undertow.kernels import Array, configure_kernel, kernel
from undertow.kernels.extend import KernelArray
from undertow.model import DAY, Simulation
from undertow.model.core.dates import is_date
from undertow.model.grids import Grid
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only
from undertow.model.models.dating import as_seconds

#: A function that takes a model and returns one number, as a float or a 0-d `Array`.
Diagnostic: TypeAlias = Callable[[Any], Any]
#: The west, east, south and north edges of a region, in the grid's coordinates.
Box: TypeAlias = list[float]
#: A number of seconds at the end of a run, or the first and last date of a part of it.
WindowLike: TypeAlias = float | tuple[Any, Any]


class Tracker(Protocol):
    """A callback that accumulates one term of J during a run."""

    def __call__(self, model: Model) -> None:
        """Take account of the model's state after a step."""

    @property
    def value(self) -> Array:
        """The value of the term, once the run has ended."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Objective:
    """The base class of objectives, which average a scalar diagnostic over the end of a run.

    Objectives add, subtract and scale, as in `a + 0.1 * b`. A subclass provides `labels`, and
    either `diagnostic` or `tracker`.

    Parameters
    ----------
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
        A window longer than the run covers the whole run. With a `start_date`, it may be the first
        and last date of any part of the run.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.
    """

    window: WindowLike = 0.0
    name: str = ""

    def __post_init__(self) -> None:
        is_a_number = isinstance(self.window, Real) and not isinstance(self.window, np.timedelta64)
        if isinstance(self.window, tuple | list):
            is_valid = len(self.window) == 2 and all(map(is_date, self.window))
        else:
            is_valid = is_a_number and self.window >= 0
        if not is_valid:
            raise ValueError(
                f"window must be a length, of 0 or more seconds, or two dates, not {self.window!r}"
            )

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the objective's units and its default name.

        Parameters
        ----------
        model : Model
            The model that the objective will measure.

        Returns
        -------
        units : str
            The units of J, in the UDUNITS spelling.
        name : str
            What J is called if it was given no `name`.
        """
        raise NotImplementedError

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return the function that computes the objective's value at one instant.

        Parameters
        ----------
        model : Model
            The model that the objective will measure.

        Returns
        -------
        callable
            A differentiable function that takes the running model and returns one number.
        """
        raise NotImplementedError

    def tracker(self, simulation: Simulation) -> Tracker:
        """Return a new callback that accumulates the objective over one run.

        Parameters
        ----------
        simulation : Simulation
            The simulation that is about to run.

        Returns
        -------
        Tracker
            A callback whose `value` is J once the run has ended.
        """
        mean = TimeMean(self.diagnostic(simulation.model), self.window, simulation)
        return mean if self._user_functions() else read_only(mean)

    def _user_functions(self) -> list[Callable[..., Any]]:
        """Return the user's own code in this objective, which may read or change anything."""
        methods = self.diagnostic, self.tracker
        return [method for method in methods if not method.__module__.startswith("undertow.")]

    def outlines(self, grid: Grid) -> list[Box]:
        """Return the regions that the objective measures, for drawing on maps.

        Parameters
        ----------
        grid : Grid
            The model's grid.

        Returns
        -------
        list of list of float
            `[west, east, south, north]` for each region, in the grid's coordinates. The list is
            empty if there is nothing to draw.
        """
        return []

    def title(self, model: Model) -> str:
        """Return what the objective is called in results and pictures.

        Parameters
        ----------
        model : Model
            The model that the objective will measure.

        Returns
        -------
        str
            Its `name`, or else the default name from `labels`.
        """
        return self.name or self.labels(model)[1]

    @property
    def terms(self) -> tuple[tuple[float, Objective], ...]:
        """The `(factor, objective)` pairs whose weighted sum is this objective."""
        return ((1.0, self),)

    def __add__(self, other: object) -> Objective:
        if isinstance(other, Objective):
            return Sum((*self.terms, *other.terms))
        if isinstance(other, int) and other == 0:  # the built-in `sum` starts from 0
            return self
        raise TypeError(f"only objectives can be added, not {other!r}; make one with `Measure`")

    def __mul__(self, factor: Any) -> Objective:
        if not (isinstance(factor, Real) and math.isfinite(factor)):
            return NotImplemented
        return Sum(tuple((float(factor) * weight, term) for weight, term in self.terms))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Objective:
        return self * -1

    def __sub__(self, other: Objective) -> Objective:
        return self + -other

    def __truediv__(self, divisor: float) -> Objective:
        return self * (1 / divisor)


@dataclass(frozen=True, eq=False)
class Sum(Objective):
    """A weighted sum of objectives, which `+`, `-`, `*` and `/` create.

    It has the units of its terms if they agree. Otherwise the factors are taken to cancel the
    units, and the sum is dimensionless.
    """

    parts: tuple[tuple[float, Objective], ...]

    @property
    def terms(self) -> tuple[tuple[float, Objective], ...]:
        """The `(factor, objective)` pairs of the sum."""
        return self.parts

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units that the terms share, or "1", and the sum written out in words."""
        units = {term.labels(model)[0] for _, term in self.parts}
        words, first = [], self.parts[0][0]
        is_common = first != 0 and len(self.parts) > 1 and all(f == first for f, _ in self.parts)
        common = first if is_common else 1
        for factor, term in ((factor / common, term) for factor, term in self.parts):
            sign = "-" if factor < 0 else "+"
            multiplier = "" if abs(factor) == 1 else f"{abs(factor):g} x "
            words.append(f"{sign} {multiplier}{term.title(model)}")
        name = " ".join(words).removeprefix("+ ")
        if common != 1:
            name = f"({name}) / {1 / common:g}" if abs(common) < 1 else f"{common:g} x ({name})"
        return units.pop() if len(units) == 1 else "1", name

    def outlines(self, grid: Grid) -> list[Box]:
        """Return the regions of all the terms."""
        return [box for _, term in self.parts for box in term.outlines(grid)]


@dataclass(frozen=True, eq=False)
class Measure(Objective):
    """An objective computed by your own function of the model.

    Choose this when no built-in objective fits. `Experiment` wraps a plain function in it, so you
    need it only to give a window, a name or units, or to add the function to other objectives.

    Parameters
    ----------
    function : callable
        `function(model)` returns one number, by arithmetic on the model's fields. It must read the
        model that it is given, which is a copy of the original.
    units : str, default "1"
        The units of that number, in the UDUNITS spelling, such as "m2 s-1".
    window : float or pair of dates, default 0
        J is the mean over this many seconds at the end of the run, or the final value if it is 0.
        A window longer than the run covers the whole run.
    name : str, default ""
        What J is called in results and pictures. By default a name is made up for it.

    Notes
    -----
    Land holds zeros, which a plain `mean` counts. To leave land out, weight by
    `grid.areas() * grid.is_wet()`.

    Examples
    --------
    >>> from undertow.experiments import Measure
    >>> squares = Measure(lambda model: (model.eta**2).sum(), units="m2", window=3600)
    """

    function: Diagnostic
    _: KW_ONLY
    units: str = "1"

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the given `units`, and the function's name with spaces for underscores."""
        name = getattr(self.function, "__name__", "")
        return self.units, name.replace("_", " ") if name.isidentifier() else "objective"

    def _user_functions(self) -> list[Callable[..., Any]]:
        return [self.function, *super()._user_functions()]

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return `function`, wrapped in a check that it gives one number."""

        def scalar_diagnostic(model: Model) -> Any:
            value = self.function(model)
            if not isinstance(value, Array | float | int) or getattr(value, "size", 1) != 1:
                shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
                raise ValueError(
                    f"an objective must give one number, not a {type(value).__name__}{shape}; "
                    "end with `.sum()` or `.mean()`"
                )
            return value.sum() if isinstance(value, Array) and value.ndim else value

        return scalar_diagnostic


class Window:
    """The weights of the steps in a mean over the last seconds of a run, or between two dates."""

    def __init__(self, window: WindowLike, simulation: Simulation) -> None:
        model, self._stop = simulation.model, simulation.stop_time
        if isinstance(window, tuple | list):
            first, last = (as_seconds(model, end, "an end of the window") for end in window)
            if model.epoch and not model.time <= first < last <= self._stop:
                raise ValueError(
                    f"the window, {model.epoch.describe(first, last)}, must be a part of the run, "
                    f"{model.epoch.describe(model.time, self._stop)}"
                )
            self._stop, window = last, last - first
        self._length = min(window, self._stop - model.time)
        self._counted_until = self._stop - self._length

    def weight(self, time: float) -> float:
        """Return the weight of the step that ends at `time`. Call it once a step, in order."""
        if not self._length:
            return float(time == self._stop)
        time = min(time, self._stop)
        elapsed = time - self._counted_until
        self._counted_until = max(time, self._counted_until)
        return max(elapsed, 0.0) / self._length


def describe_window(objective: Objective, duration: float) -> str:
    """Return when an objective is measured in a run of `duration` seconds, or "" for its end."""
    windows = [term.window for _, term in objective.terms]
    length = min(max((w for w in windows if not isinstance(w, tuple | list)), default=0), duration)
    spans = {f"from {w[0]} to {w[1]}": None for w in windows if isinstance(w, tuple | list)}
    return " and ".join([*spans, *([f"over the last {length / DAY:g} days"] if length else [])])


@kernel
def _add_weighted(total: KernelArray, term: Any, weight: float) -> None:
    total[()] += term * weight


class TimeMean:
    """A tracker that averages a diagnostic over the last `window` seconds of a run."""

    def __init__(self, diagnostic: Diagnostic, window: WindowLike, simulation: Simulation) -> None:
        self._diagnostic, self._window = diagnostic, Window(window, simulation)
        arch = simulation.model.grid.arch
        self.value: Array = arch.zeros(())
        self._add = configure_kernel(arch, None, (1,), _add_weighted)[0]

    def __call__(self, model: Model) -> None:
        """Add this step's part of the mean, if the step reaches into the window."""
        if weight := self._window.weight(model.time):
            self._add(self.value, self._diagnostic(model), weight)
