"""What every objective can do: follow a run, add and scale."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Protocol, TypeAlias

import numpy as np

from undertow.kernels import Array
from undertow.model import Simulation
from undertow.model.grids import Grid
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

Gauge: TypeAlias = Callable[[Any], Any]  # from a model to one number
Box: TypeAlias = list[float]  # west, east, south, north


class Tracker(Protocol):
    """A callback, which has a `value` once the run has ended."""

    def __call__(self, model: Model) -> None: ...
    @property
    def value(self) -> Array: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class Objective:
    """The mean over the last `window` seconds of a run, or with a window of 0 the final value."""

    window: float = 0.0
    name: str = ""

    def __post_init__(self) -> None:
        is_a_number = isinstance(self.window, Real) and not isinstance(self.window, np.timedelta64)
        if not (is_a_number and self.window >= 0):
            raise ValueError(f"window must be a length, of 0 or more seconds, not {self.window!r}")

    def labels(self, model: Model) -> tuple[str, str]:
        """Its units, and what it is called if it has no `name`."""
        raise NotImplementedError

    def gauge(self, model: Model) -> Gauge:
        raise NotImplementedError

    def tracker(self, simulation: Simulation) -> Tracker:
        mean = TimeMean(self.gauge(simulation.model), self.window, simulation)
        return mean if self._users_functions() else read_only(mean)

    def _users_functions(self) -> list[Any]:
        """The user's code in it, which may read or change anything."""
        methods = self.gauge, self.tracker
        return [method for method in methods if not method.__module__.startswith("undertow.")]

    def outlines(self, grid: Grid) -> list[Box]:
        """Where it looks, for maps."""
        return []

    def title(self, model: Model) -> str:
        return self.name or self.labels(model)[1]

    @property
    def terms(self) -> tuple[tuple[float, Objective], ...]:
        return ((1.0, self),)

    def __add__(self, other: Any) -> Objective:
        if isinstance(other, Objective):
            return Sum((*self.terms, *other.terms))
        if isinstance(other, int) and other == 0:  # for `sum`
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
    """Where the terms have different units, their factors are taken to cancel them."""

    parts: tuple[tuple[float, Objective], ...]

    @property
    def terms(self) -> tuple[tuple[float, Objective], ...]:
        return self.parts

    def labels(self, model: Model) -> tuple[str, str]:
        units = {term.labels(model)[0] for _, term in self.parts}
        words = " ".join(
            f"{'-' if factor < 0 else '+'} {f'{abs(factor):g} x ' * bool(abs(factor) != 1)}"
            f"{term.title(model)}"
            for factor, term in self.parts
        )
        return units.pop() if len(units) == 1 else "1", words.removeprefix("+ ")

    def outlines(self, grid: Grid) -> list[Box]:
        return [box for _, term in self.parts for box in term.outlines(grid)]


@dataclass(frozen=True, eq=False)
class Measure(Objective):
    """Your own: `function(model)` gives one number, by arithmetic on the model's fields."""

    function: Gauge
    _: KW_ONLY
    units: str = "1"

    def labels(self, model: Model) -> tuple[str, str]:
        name = getattr(self.function, "__name__", "")
        return self.units, name.replace("_", " ") if name.isidentifier() else "objective"

    def _users_functions(self) -> list[Any]:
        return [self.function, *super()._users_functions()]

    def gauge(self, model: Model) -> Gauge:
        def one_number(model: Model) -> Any:
            value = self.function(model)
            if not isinstance(value, Array | float | int) or getattr(value, "size", 1) != 1:
                shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
                raise ValueError(
                    f"an objective must give one number, not a {type(value).__name__}{shape}; "
                    "end with `.sum()` or `.mean()`"
                )
            return value.sum() if isinstance(value, Array) and value.ndim else value

        return one_number


class Window:
    """Gives each step its share of the mean over the end of a run."""

    def __init__(self, length: float, simulation: Simulation) -> None:
        self._stop = simulation.stop_time
        self._length = min(length, self._stop - simulation.model.time)
        self._counted_to = self._stop - self._length

    def share(self, time: float) -> float:
        if not self._length:
            return float(time == self._stop)
        share, self._counted_to = time - self._counted_to, max(time, self._counted_to)
        return max(share, 0.0) / self._length


class TimeMean:
    def __init__(self, gauge: Gauge, window: float, simulation: Simulation) -> None:
        self._gauge, self._window = gauge, Window(window, simulation)
        self.value: Array = simulation.model.grid.arch.zeros(())

    def __call__(self, model: Model) -> None:
        if share := self._window.share(model.time):
            self.value += self._gauge(model) * share
