"""Running a copy of a simulation, whose callbacks and objective must leave the original alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from undertow.model import Simulation, SimulationError
from undertow.model.io.writers import without_writers
from undertow.model.models.callbacks import ModelWatch, is_read_only


@contextmanager
def run_on_a_copy(
    simulation: Simulation,
    parameters: Mapping[str, Any],
    callbacks: Sequence[Callable[[Any], None]],
    objectives: Sequence[Callable[[Any], Any]] = (),
) -> Iterator[Simulation]:
    """Gives a copy to run, with new `parameters` and more `callbacks`, and without any writer.

    A function that reads the original may mean the running model or the first state. It is refused
    wherever those differ, since either guess could be wrong.
    """
    original = simulation.model
    model = original.with_parameters(**parameters)
    every = [*without_writers(simulation.callbacks), *callbacks]
    users = [callback for callback in every if not is_read_only(callback)]
    hooks = [*users, *(callback.start for callback in users if hasattr(callback, "start"))]
    for what, functions in (("the objective", objectives), ("a callback", hooks)):
        named = [(function, what) for function in functions]
        if name := original._find_use_by(named, model, parameters, are_given_the_copy=True):
            raise SimulationError(
                f"{what} reads `{name}`, which belongs to the original model, but it is a copy "
                "that runs. Use the model that the function is given or, if the first value is "
                "meant, a copy of that value"
            )
    watch = ModelWatch(original) if users else None
    yield dataclasses.replace(simulation, model=model, callbacks=every)
    if watch and watch.has_changed():
        raise SimulationError(
            "a callback has changed the original model, but it is a copy that runs; change the "
            "model that the callback is given"
        )
