"""Define `Experiment`, which joins a simulation, an objective and its controls."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from undertow.kernels import Array
from undertow.kernels.extend import Ranks
from undertow.model import DAY, Simulation
from undertow.model.core.errors import require_instance
from undertow.model.core.memory import check_memory
from undertow.model.models.base import Model

from .core.checks import check_windows, did_you_mean
from .core.controls import Control, ControlValue, is_number
from .core.copies import simulation_copy
from .objectives.base import Measure, Objective, Sum, Tracker, describe_window
from .spin_up.running import SpinUp
from .spin_up.starts import Start

_DEFAULT_SNAPSHOT_BYTES = 1e9  # used if the simulation sets no limit
_MIN_SNAPSHOTS = 20
_TAPE_BYTES_PER_STEP = 2e4  # an upper bound on what the tape keeps of one step's launches
# Besides its snapshots, a gradient holds about this many states: the model, its copy, a step's
# work arrays, and the adjoints of all those.
_WORKING_STATES = 12
# Result datasets use these names for their own variables.
_RESERVED_NAMES = "J cost gradient_norm evaluations lag norm_lag time_bounds".split()
_is_start_known = ContextVar("is_start_known", default=True)


class Terms(list[Array]):
    """The terms of J from one run, each times its factor, with the `trackers` that found them."""

    trackers: list[Tracker]


def _as_objective(given: Any) -> Objective:
    if isinstance(given, type) and issubclass(given, Objective):
        raise TypeError(f"an objective must be an instance, as in `{given.__name__}(...)`")
    if not (isinstance(given, Objective) or callable(given)):
        raise ValueError(f"{given!r} is not an objective, or a function of the model")
    return Measure(given) if callable(given) else given


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """A simulation, a scalar objective J, and the controls that J depends on.

    `sensitivity`, `check`, `tune` and `Problem` all take an experiment, and a script for the
    `undertow` command returns one from its function `experiment(...)`. Each evaluation runs a copy
    of the simulation, so the model is never changed. All arguments are keywords.

    Parameters
    ----------
    title : str, default "Experiment"
        The title of the results and their pictures.
    simulation : Simulation
        The run, from the model's present state to its `stop_time`. If it sets neither `snapshots`
        nor `memory`, a gradient keeps 1 GB of snapshots, or 20 snapshots if that is more.
    objective : objective or callable
        An objective such as `BoxMean` or `Misfit`, or a weighted sum of them. A plain function of
        the model is wrapped in `Measure`.
    controls : str, Control or a sequence of them, default ()
        Names from `model.controls()`, or `Control` objects. They are stored as a tuple of
        `Control`.
    iterations : int, default 20
        The default limit on the iterations of `tune`.
    truth : mapping, default {}
        For a twin experiment, the true value of each control by name, in the control's units.
        `tune` stores these beside the tuned values.
    credit : str, default ""
        The source of any data used, for the results and their pictures.
    spin_up : SpinUp, optional
        A run that comes first, is not differentiated, and is cached on disk. The simulation then
        runs for its own length from the spun-up state. The clock carries on, and the times of
        forcings and observations are read on it. By default there is none.
    start_from : str or path-like, optional
        A restart file, whose state and clock take the place of any spin-up.
    check : bool, default True
        Whether `undertow sensitivity` checks the gradient by finite differences unless told not to.
        That takes 2 to 8 runs for each control, so a long experiment may leave it to
        `undertow check`.
    held_out : objective or True, optional
        An objective that `tune` scores at each iteration but does not fit, such as the `Misfit` to
        other observations. If True, the whole experiment is such a case, for a list given to
        `tune`.
    predictions : objective or sequence of objectives, default ()
        Quantities that `tune` reports for the tuned controls, with their errors if it finds those.
    windows : int, default 1
        The default number of windows over which `sensitivity` averages, for a chaotic flow.

    Raises
    ------
    TypeError
        If `simulation` is not a `Simulation`.
    ValueError
        If a control is unknown or repeated, the run has no steps, or the objective or the restart
        file does not suit the model.
    SimulationError
        If the time step is beyond the model's stable limit.

    Examples
    --------
    >>> from undertow.experiments import BoxMean, Experiment
    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid, ShallowWaterModel, Simulation
    >>> grid = RectilinearGrid(CPU(), (8, 8), x=(0, 8e5), y=(0, 8e5))
    >>> model = ShallowWaterModel(grid, depth=100)
    >>> experiment = Experiment(
    ...     simulation=Simulation(model, dt=600, stop_time=3600),
    ...     objective=BoxMean("eta", x=(0, 2e5)),
    ...     controls=["depth"],
    ... )
    >>> experiment.control_names
    ['depth']
    """

    title: str = "Experiment"
    simulation: Simulation
    objective: Any  # an `Objective` after construction
    controls: Any = ()  # a tuple of `Control` after construction
    iterations: int = 20
    truth: Mapping[str, ControlValue] = field(default_factory=dict)
    credit: str = ""
    spin_up: SpinUp | None = None
    start_from: str | os.PathLike[str] | None = None
    check: bool = True
    held_out: Any = None  # an `Objective`, True or None after construction
    predictions: Any = ()  # a tuple of `Objective` after construction
    windows: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.simulation, Simulation):
            raise TypeError("simulation must be a Simulation(model, dt=..., stop_time=...)")
        if not isinstance(self.spin_up, SpinUp | None):
            raise TypeError(f"spin_up must be a SpinUp(duration), not {self.spin_up!r}")
        check_windows(self.windows)
        given = [self.controls] if isinstance(self.controls, str | Control) else self.controls
        controls = tuple(c if isinstance(c, Control) else Control(c) for c in given)
        vars(self).update(controls=controls, objective=_as_objective(self.objective))
        given = (
            self.predictions if isinstance(self.predictions, list | tuple) else [self.predictions]
        )
        scored = [*map(_as_objective, given)]
        vars(self)["predictions"] = tuple(scored)
        if isinstance(self.held_out, bool | None):
            vars(self)["held_out"] = self.held_out or None
        else:
            vars(self)["held_out"] = _as_objective(self.held_out)
            scored.append(self.held_out)
        known, names = [*self.simulation.model.controls()], self.control_names
        for name in names:
            if name not in known:
                hint = did_you_mean(name, known)
                raise ValueError(
                    f"the model has no control `{name}`; {hint}it has {', '.join(known)}"
                )
            if name in _RESERVED_NAMES:
                raise ValueError(
                    f"results have their own `{name}`, so no control can have that name"
                )
            if names.count(name) > 1:
                raise ValueError(f"the control `{name}` is listed twice")
        if not self.simulation.steps_left:
            self.simulation.require_stable()  # the cause may be a huge dt, so report that first
            raise ValueError(
                f"the run has no steps: its stop_time, day {self.simulation.stop_time / DAY:g}, "
                f"must be after the model's clock, day {self.simulation.model.time / DAY:g}"
            )
        if _is_start_known.get():
            planned = self._start.planned()
            planned._line_up()
            for _, term in sum(scored, self.objective).terms:
                term.tracker(planned)  # raises now if the term does not suit the model
            planned.require_stable()

    @functools.cached_property
    def _start(self) -> Start:
        return Start(self.simulation, self.spin_up, self.start_from)

    def __repr__(self) -> str:
        simulation, model = self.simulation, self.simulation.model
        days = (simulation.stop_time - model.time) / DAY
        window = describe_window(self.objective, days * DAY)
        rows = {
            "J": ", ".join(filter(None, [self.objective.title(model), window])),
            "units of J": self.objective.labels(model)[0],
            "controls": ", ".join(self.control_names),
            "model": f"{type(model).__name__} on {model.grid!r}",
            "run": f"{days:g} days, in {simulation.steps_left:,} steps of {simulation.dt:g} s",
            "spin-up": f"{self.spin_up.duration / DAY:g} days" if self.spin_up else "",
            "starts from": self.start_from,
        }
        lines = [f"  {name:<13}{text}" for name, text in rows.items() if text]
        return "\n".join([f"Experiment {self.title!r}", *lines])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_start"}

    def _with_terms(self, terms: Sequence[tuple[float, Objective]]) -> Experiment:
        """Return the same experiment with other terms of J, which have been checked already."""
        other = copy.copy(self)
        vars(other).update(objective=Sum(tuple(terms)), _start=self._start)
        return other

    def spun_up(self) -> Simulation:
        """Return the simulation as it stands after the spin-up, which is run now if need be.

        Returns
        -------
        Simulation
            A run of a new copy of the model, from the spun-up state or that of `start_from`, for
            the length of `simulation`. With neither, it is `simulation` itself.

        Raises
        ------
        SimulationError
            If the spin-up blows up.
        """
        if (start := self._start.simulation(self._user_functions())) is self.simulation:
            return start
        return dataclasses.replace(start, model=start.model.with_parameters())

    def _user_functions(self) -> list[Callable[..., Any]]:
        return [f for _, term in self.objective.terms for f in term._user_functions()]

    @property
    def ranks(self) -> Ranks:
        """The MPI ranks that share the model's grid. A serial run has one."""
        return self.simulation.model.grid.arch.ranks

    @property
    def control_names(self) -> list[str]:
        """The names of the controls, in the order in which they were given."""
        return [control.name for control in self.controls]

    def control_values(self) -> dict[str, ControlValue]:
        """Return a copy of the value that the model has for each control, after any spin-up.

        Returns
        -------
        dict
            A float, an `Array`, a `Field` or a `TimeSeries` for each name, as `evaluate` takes
            them.

        Raises
        ------
        ValueError
            If the experiment has no controls.
        """
        if not self.controls:
            raise ValueError("the experiment has no controls; name some of `model.controls()`")
        table = self.spun_up().model.controls()
        values = {name: table[name].value for name in self.control_names}
        return {name: float(v) if is_number(v) else copy.deepcopy(v) for name, v in values.items()}

    def evaluate(
        self, controls: Mapping[str, ControlValue], *callbacks: Callable[[Any], None]
    ) -> Array:
        """Run a copy of the simulation with the given controls, and return J.

        This is differentiable: `ad.grad(experiment.evaluate)(experiment.control_values())` gives
        the gradient by control. Writers are left out, because this may be one run of many.

        Parameters
        ----------
        controls : mapping
            New values by parameter name, in each parameter's units, as `model.with_parameters`
            takes them. Other parameters keep the model's values.
        *callbacks : callable
            Extra callbacks, each called with the running model after every step.

        Returns
        -------
        Array
            J, as a 0-d array in the objective's units.

        Raises
        ------
        SimulationError
            If the run blows up, or if the objective or a callback uses the original model in
            place of the copy that it is given.
        """
        first, *others = self.terms(controls, *callbacks)
        return sum(others, first)

    def terms(
        self, controls: Mapping[str, ControlValue], *callbacks: Callable[[Any], None]
    ) -> Terms:
        """Run a copy of the simulation as `evaluate` does, and return each term of J.

        Parameters
        ----------
        controls : mapping
            New values by parameter name, in each parameter's units, as `model.with_parameters`
            takes them. Other parameters keep the model's values.
        *callbacks : callable
            Extra callbacks, each called with the running model after every step.

        Returns
        -------
        list of Array
            One 0-d array for each term, multiplied by its factor. They sum to J.
        """
        start = self._start.simulation(functions := self._user_functions())
        as_built = None if start is self.simulation else self.simulation.model
        with simulation_copy(start, controls, callbacks, functions, as_built) as simulation:
            if not simulation.snapshots:
                simulation.memory = self._memory_for_snapshots()
            return self._run(simulation)

    def run(self, simulation: Simulation) -> list[Array]:
        """Run a simulation in place, with its writers, and return each term of J.

        Parameters
        ----------
        simulation : Simulation
            The simulation to run. Its model is advanced to the stop time. If that is the
            experiment's own model, it is first given the state and the clock of `spun_up()`.

        Returns
        -------
        list of Array
            One 0-d array for each term, multiplied by its factor. They sum to J.
        """
        if simulation.model is self.simulation.model:
            simulation = self._start.move(simulation, self.spun_up().model)
        return self._run(simulation)

    def _run(self, simulation: Simulation) -> Terms:
        trackers = [(factor, term.tracker(simulation)) for factor, term in self.objective.terms]
        callbacks = [*simulation.callbacks, *(tracker for _, tracker in trackers)]
        dataclasses.replace(simulation, callbacks=callbacks).run()
        terms = Terms(t.value if factor == 1 else t.value * factor for factor, t in trackers)
        terms.trackers = [tracker for _, tracker in trackers]
        return terms

    def _state_bytes(self) -> int:
        """Return the size of one state over all ranks, as if each had the largest tile."""
        model = self.simulation.model
        parts = (*model.state().values(), *model.history().values())
        local_bytes = sum(part.buffer.tag.nbytes for part in parts if isinstance(part, Array))
        return int(self.ranks.max(local_bytes)) * self.ranks.count

    def _memory_for_snapshots(self) -> float:
        default = max(_DEFAULT_SNAPSHOT_BYTES, _MIN_SNAPSHOTS * self._state_bytes())
        return self.simulation.memory or default

    def check_gradient_memory(self, more_states: int = 0) -> None:
        """Check, before any step is taken, that a gradient would fit in memory.

        Parameters
        ----------
        more_states : int, default 0
            How many extra copies of the model's state the caller will keep.

        Raises
        ------
        MemoryError
            If the estimated need is more than the available memory.
        """
        simulation, state = self.simulation, self._state_bytes()
        steps = simulation.steps_left
        snapshots = min(simulation.snapshots or self._memory_for_snapshots() // state, steps)
        check_memory(
            simulation.model.grid.arch,
            (snapshots + _WORKING_STATES + more_states) * state / self.ranks.count
            + steps * _TAPE_BYTES_PER_STEP,
            f"the gradient of {steps:,} steps, with {snapshots:,.0f} snapshots,",
            "shorten the run, coarsen the grid, or keep fewer snapshots",
        )


@contextlib.contextmanager
def start_to_be_replaced() -> Iterator[None]:
    """Skip the checks that depend on the starting state, for experiments built inside the block.

    The command uses this for `--from`, which replaces the start that the script has given.
    """
    token = _is_start_known.set(False)
    try:
        yield
    finally:
        _is_start_known.reset(token)


def dt_for(model: Model) -> float:
    """Return a stable time step for a model, chosen so that whole steps make up an hour.

    Parameters
    ----------
    model : Model
        The model, in the state from which it will run.

    Returns
    -------
    float
        The longest step, in s, that divides 3600 s and is no more than `model.default_cfl` times
        `model.max_stable_dt()`.

    Examples
    --------
    >>> from undertow.experiments import dt_for
    >>> from undertow.kernels import CPU
    >>> from undertow.model import RectilinearGrid, ShallowWaterModel
    >>> grid = RectilinearGrid(CPU(), (8, 8), x=(0, 8e5), y=(0, 8e5))
    >>> model = ShallowWaterModel(grid, depth=100)
    >>> dt_for(model) < model.max_stable_dt()
    True
    """
    require_instance(model, Model, "model", "a model, such as a `ShallowWaterModel`")
    return 3600 / math.ceil(3600 / (model.default_cfl * model.max_stable_dt()))
