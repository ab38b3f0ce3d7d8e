"""Copy a simulation for one run, and check that the run leaves the original unchanged."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from undertow.model import Simulation, SimulationError
from undertow.model.io.writers import without_writers
from undertow.model.models.base import Model
from undertow.model.models.callbacks import ModelWatch, is_read_only


@contextmanager
def simulation_copy(
    simulation: Simulation,
    parameters: Mapping[str, Any],
    callbacks: Sequence[Callable[[Any], None]],
    objectives: Sequence[Callable[[Any], Any]] = (),
    as_built: Model | None = None,
) -> Iterator[Simulation]:
    """Yield a copy of a simulation, with new `parameters`, more `callbacks` and no writers.

    An objective or a callback that reads the original model could mean either the running model or
    the initial state. Wherever those differ, this raises `SimulationError` rather than guess. It
    also raises on exit if a callback has changed the original. If the original was itself copied
    from a model `as_built`, neither may be read.
    """
    original = simulation.model
    model = original.with_parameters(**parameters)
    all_callbacks = [*without_writers(simulation.callbacks), *callbacks]
    user_callbacks = [callback for callback in all_callbacks if not is_read_only(callback)]
    start_hooks = [callback.start for callback in user_callbacks if hasattr(callback, "start")]
    hooks = [*user_callbacks, *start_hooks]
    for what, functions in (("the objective", objectives), ("a callback", hooks)):
        named = [(function, what) for function in functions]
        uses = (
            source._find_use_of_original(named, model, parameters, are_given_the_copy=True)
            for source in filter(None, (original, as_built))
        )
        if name := next(filter(None, uses), None):
            raise SimulationError(
                f"{what} reads `{name}`, which belongs to the original model, but it is a copy "
                "that runs. Use the model that the function is given or, if the first value is "
                "meant, a copy of that value"
            )
    watch = ModelWatch(original) if user_callbacks else None
    yield dataclasses.replace(simulation, model=model, callbacks=all_callbacks)
    if watch and watch.has_changed():
        raise SimulationError(
            "a callback has changed the original model, but it is a copy that runs; change the "
            "model that the callback is given"
        )
