"""Average the gradients of short windows along one trajectory.

In a chaotic flow the adjoint of a long run grows without bound, so its gradient describes only
that one run. The mean over many short windows does not (Lea, Allen and Haine 2000).
"""

from __future__ import annotations

import dataclasses
import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from undertow.experiments.core.copies import simulation_copy
from undertow.experiments.core.progress import Progress
from undertow.experiments.core.workers import sharing_ranks, side_by_side
from undertow.experiments.experiment import Experiment
from undertow.kernels.extend import available_threads
from undertow.model import DAY
from undertow.model.core.types import Floats

from .probes import describe_adjoint_growth

if TYPE_CHECKING:
    import xarray as xr

#: A function that returns the sensitivity of one window, given its experiment and its number.
Analysis = Callable[[Experiment, int], "xr.Dataset"]


class _Window(NamedTuple):
    experiment: Experiment
    number: int
    analyse: Analysis

    def result(self) -> xr.Dataset:
        with warnings.catch_warnings(action="ignore"):  # the result keeps its warnings
            return self.analyse(self.experiment, self.number)


def _along_the_trajectory(
    experiment: Experiment, count: int, spacing: float, progress: bool
) -> Iterator[Experiment]:
    """Yield an experiment for each window, running the model on from one start to the next."""
    yield experiment
    run = experiment.spun_up()
    first, length = run.model.time, run.stop_time - run.model.time
    with Progress(round(spacing / run.dt), shown=progress) as bar:
        bar.begin(f"starts of {count} windows", runs=count - 1)
        for start in first + spacing * np.arange(1, count):
            leg = dataclasses.replace(run, stop_time=float(start))
            with simulation_copy(leg, {}, [bar.after_step]) as copy:
                model = copy.run()
            run = dataclasses.replace(run, model=model, stop_time=model.time + length)
            yield dataclasses.replace(experiment, simulation=run, spin_up=None, start_from=None)


def _results(windows: Sequence[_Window], workers: int | None) -> Iterator[xr.Dataset]:
    """Yield each window's result in order, holding no more at once than there are workers."""
    experiment, numbers = windows[0].experiment, range(len(windows))
    ranks = sharing_ranks([experiment.ranks] * len(windows), workers)
    batch = ranks.count if ranks.count > 1 else workers or available_threads()
    with side_by_side(windows, [experiment.simulation.model.grid.arch], ranks, workers) as call:
        for first in numbers[::batch]:
            yield from call(numbers[first : first + batch], "result")


def mean_over_windows(
    experiment: Experiment,
    analyse: Analysis,
    count: int,
    spacing: float,
    workers: int | None,
    progress: bool,
) -> xr.Dataset:
    """Return the mean sensitivity of `count` windows that start `spacing` seconds apart."""
    experiments = _along_the_trajectory(experiment, count, spacing, progress)
    windows = [_Window(each, number, analyse) for number, each in enumerate(experiments)]
    means: dict[str, Floats] = {}
    squares: dict[str, Floats] = {}
    series: dict[str, list[float]] = {}
    with Progress(count, shown=progress, in_tenths=True, unit="window") as bar:
        bar.begin("gradients")
        for number, found in enumerate(_results(windows, workers)):
            if not number:
                result, messages = found, json.loads(found.warnings)
            messages = [message for message in messages if message in json.loads(found.warnings)]
            for name in filter(lambda name: name != "time_bounds", map(str, found)):
                # Welford's update, which leaves a variable that never changes exactly as it is.
                values = found[name].to_numpy().astype(float)
                change = values - means.setdefault(name, values)
                means[name] = means[name] + change / (number + 1)
                squares[name] = squares.get(name, 0) + change * (values - means[name])
                if not values.ndim:
                    series.setdefault(name, []).append(float(values))
            bar.advance()

    starts = [window.experiment.spun_up().model.time / DAY for window in windows]
    labels = {"units": "day", "long_name": "start of the window on the model's clock"}
    result = result.assign_coords(window=("window", starts, labels))
    for name, mean in means.items():
        result[name] = variable = result[name].copy(data=mean)
        if name.endswith("_final"):
            variable.attrs["long_name"] = f"mean {variable.long_name}"
            result[name] = variable
        if name == "J" or (name.startswith(("dJ_d", "adjoint_")) and not name.endswith("_norm")):
            error = variable.copy(data=np.sqrt(squares[name] / (count * (count - 1))))
            error.attrs = {"units": variable.units, "long_name": f"standard error of {name}"}
            result[f"{name}_standard_error"] = error
            if name in series:
                labels = {"units": variable.units, "long_name": f"{name} in each window"}
                result[f"{name}_by_window"] = "window", series[name], labels
    result.attrs.pop("adjoint_e_folding_days", None)
    messages = [*dict.fromkeys(filter(None, [*messages, describe_adjoint_growth(result)]))]
    for message in messages:
        warnings.warn(message, stacklevel=3)
    return result.assign_attrs(warnings=json.dumps(messages), windows=count)
