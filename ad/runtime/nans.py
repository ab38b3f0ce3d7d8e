"""Finding the launch where a NaN first appears."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels import Array, KernelError
from undertow.kernels.extend import (
    Launch,
    Location,
    Recorder,
    current_recorder,
    recording,
    user_location,
)


class NanError(KernelError, FloatingPointError):
    """A launch, or its derivative, made a NaN."""


class Site(NamedTuple):
    """Where and when a launch was made."""

    kernel: str
    location: Location
    step: int | None

    @contextmanager
    def watching(self, sweep: str, outputs: Mapping[str, Array]) -> Iterator[None]:
        """Refuse a NaN in a cell that did not hold one before."""
        before = {name: np.isnan(a.untracked_view(halo=True)) for name, a in outputs.items()}
        yield
        for name, array in outputs.items():
            if count := np.count_nonzero(np.isnan(array.untracked_view(halo=True)) & ~before[name]):
                when = sweep if self.step is None else f"{sweep}, in step {self.step}"
                cause = f"NaN first appears going {when}, in {count} of the cells of {name}"
                raise NanError(cause, self.location, self.kernel)


class NanWatch(Recorder):
    """The recorder that `debug_nans` installs; a differentiation inside it takes over its job."""

    step: int | None = None

    def launch(self, launch: Launch) -> None:
        with self.watching(launch, self.step):
            launch.run()

    def watching(self, launch: Launch, step: int | None) -> Any:
        plan = launch.plan
        outputs = {f"`{plan.operands[n].name}`": launch.operand(n) for n in plan.writes}
        for array in (array for array in outputs.values() if array.buffer.is_unwritten):
            array.untracked_fill(0, halo=True)  # stale NaNs would hide new ones
            array.buffer.is_unwritten = True
        return Site(plan.function.name, user_location(), step).watching("forward", outputs)


@contextmanager
def debug_nans() -> Iterator[None]:
    """Inside, the first launch to make a NaN raises, naming its line and step. This is slow.

    Enter it outside `grad` and its kin, and it watches their derivatives too.
    """
    if current_recorder() is not None and not isinstance(current_recorder(), NanWatch):
        raise KernelError("enter `debug_nans` outside any differentiated function or program")
    with recording(NanWatch()):
        yield
