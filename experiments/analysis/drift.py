"""Detect an objective that is still drifting, because a forced model has not spun up."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping

import numpy as np

from undertow.experiments.experiment import Experiment
from undertow.experiments.objectives.base import Objective
from undertow.kernels.extend import recording
from undertow.model import DAY, Simulation, TimeSeries
from undertow.model.core.types import Floats
from undertow.model.fields.time_series import fields_in
from undertow.model.io.writers import without_writers
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

_SAMPLES = 64
_MIN_STEPS = 8
_STRONG_DRIFT = 0.1  # of the size of J


class DriftProbe:
    """A callback that samples the quantity that J averages, outside the gradient.

    It does nothing where drift has no meaning: for an objective with its own tracker, such as a
    misfit, for an unforced model, or for a forcing that tells of one event and does not repeat.
    """

    def __init__(self, experiment: Experiment, simulation: Simulation) -> None:
        model, terms, steps = simulation.model, experiment.objective.terms, simulation.steps_left
        self._simulation, self._step, self._terms = simulation, 0, terms
        self._age = model.time - experiment.simulation.model.time  # the length of any spin-up
        self._samples: list[tuple[float, float]] = []
        self._steps: set[int] = set()
        forcing = [p.value for p in model.parameters().values() if p.is_forcing]
        series = [value for value in forcing if isinstance(value, TimeSeries)]
        self._period = max((each.period or 0.0 for each in series), default=0.0)
        has_code = any(map(_is_users_code, _parts(getattr(model, "forcing", None))))
        # A user's code can follow the clock, with a cycle that nothing declares.
        self._may_have_cycle = has_code or bool(without_writers(simulation.callbacks))
        is_forced = has_code or model.grid.arch.ranks.any(
            any(field.to_numpy().any() for value in forcing for field in fields_in(value))
        )
        middle = (model.time + simulation.stop_time) / 2
        is_event = any(not each.period and each.times[-1] > middle for each in series)
        is_a_mean = all(type(term).tracker is Objective.tracker for _, term in terms)
        if is_forced and is_a_mean and not is_event and steps >= _MIN_STEPS:
            self._steps = set(np.linspace(0, steps, _SAMPLES + 1).round().astype(int).tolist())
            self._is_at_rest = not model.grid.arch.ranks.any(
                np.any(model.kinetic_energy().to_numpy())
            )
            # A user's objective may write to the model that it is given, so it gets a copy.
            self._copy = model.with_parameters()
            self._diagnostics = [(factor, term.diagnostic(self._copy)) for factor, term in terms]
            self._sample(model)

    @read_only
    def __call__(self, model: Model) -> None:
        """Take a sample, if one is due after this step."""
        self._step += 1
        if self._step in self._steps:
            self._sample(model)

    def _sample(self, model: Model) -> None:
        copy, state, value = self._copy, model.state(), math.nan
        with recording(None):
            for name, field in copy.state().items():
                field.untracked_fill(state[name], halo=True)
            copy.time, copy.iteration = model.time, model.iteration
            # An objective need not be defined before its window.
            with contextlib.suppress(ArithmeticError, LookupError, ValueError):
                value = sum(factor * float(measure(copy)) for factor, measure in self._diagnostics)
        if math.isfinite(value):
            self._samples.append((model.time, value))

    def describe_drift(self) -> str | None:
        """Return a warning if J is drifting strongly. Call this after the run."""
        if len(self._samples) <= _MIN_STEPS:
            return None
        times, values = np.transpose(self._samples)
        evidence = find_drift(
            times,
            values,
            window=max(term.window for _, term in self._terms),
            period=self._period,
            is_at_rest=self._is_at_rest,
            age=self._age,
            may_have_cycle=self._may_have_cycle,
        )
        cure = (
            "Lengthen the experiment's `spin_up=SpinUp(...)`, or start from a later restart file"
            if self._age
            else "Give the experiment a `spin_up=SpinUp(...)`, or start from a restart file"
        )
        return evidence and (
            f"J is still drifting: {evidence}. The model has not spun up, so this is the gradient "
            f"of a passing state. {cure} with `--from FILE`"
        )


def find_drift(
    times: Floats,
    values: Floats,
    *,
    window: float = 0.0,
    period: float = 0.0,
    is_at_rest: bool = False,
    age: float = 0.0,
    may_have_cycle: bool = False,
) -> str | None:
    """Return the evidence that a series drifts strongly, or None if there is none.

    J is the mean of the series over its last `window` seconds, and the forcing repeats after
    `period`, unless that is 0. The run began at rest or else, if `age` is not 0, after a spin-up
    of that length.
    """
    stop, length = times[-1], times[-1] - times[0]

    def mean(start: float, end: float) -> float:
        return float(np.interp(np.linspace(start, end, 4 * _SAMPLES), times, values).mean())

    def compare(span: float, lag: float, variability: float = 0.0) -> str | None:
        """Compare the mean over the last `span` with the same mean `lag` seconds earlier."""
        before, after = mean(stop - lag - span, stop - lag), mean(stop - span, stop)
        size = np.sqrt(np.mean(values[times >= stop - lag - span] ** 2))
        if abs(after - before) <= max(_STRONG_DRIFT * size, variability):
            return None
        return f"it goes from {before:.3g} to {after:.3g} in {lag / DAY:.3g} days"

    if is_at_rest and window >= length:
        J = mean(times[0], stop)
        if abs(J - values[0]) > _STRONG_DRIFT * np.sqrt(np.mean(values**2)):
            return (
                f"it is a mean over a run that starts from rest, at {values[0]:.3g}, and ends at "
                f"{values[-1]:.3g}"
            )
    span = min(max(window, length / 2), length)
    if period and length >= 1.25 * period:  # compare like phases of the cycle
        lag = period * max(span / 2 // period, 1)
        return compare(min(lag, length - lag), lag)
    if not (is_at_rest or 0 < age < max(period, length)):
        # Part of a cycle looks like a drift, and so do eddies unless the whole run goes one way.
        edges = np.linspace(times[0], stop, 5)
        changes = np.diff([*map(mean, edges[:-1], edges[1:])])
        if period or may_have_cycle or abs(np.sign(changes).sum()) < len(changes):
            return None
    late = times >= stop - span
    trend = np.polynomial.Polynomial.fit(times[late], values[late], 1)
    return compare(span / 2, span / 2, variability=2 * np.std(values[late] - trend(times[late])))


def _parts(value: object) -> Iterator[object]:
    """Yield a value, and all that it holds in nested dataclasses, mappings and sequences."""
    yield value
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    elif isinstance(value, Mapping):
        value = [*value.values()]
    for part in value if isinstance(value, list | tuple) else ():
        yield from _parts(part)


def _is_users_code(part: object) -> bool:
    is_own_class = dataclasses.is_dataclass(part) and not part.__module__.startswith("undertow.")
    return is_own_class or callable(part)
