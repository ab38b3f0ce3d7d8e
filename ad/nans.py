"""Finding the launch where a NaN first appears."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels import KernelError
from ..kernels.errors import Location, host_location
from ..kernels.plan import Launch
from ..kernels.recorder import Recorder, current_recorder, recording


class NanError(KernelError, FloatingPointError):
    """A launch, or its derivative, made a NaN."""


class Site(NamedTuple):
    """Where and when a launch was made."""

    kernel: str
    location: Location
    step: int | None

    @contextmanager
    def watching(
        self, sweep: str, outputs: Callable[[], Mapping[str, NDArray[Any]]]
    ) -> Iterator[None]:
        """Refuse a NaN in a cell that did not hold one before. A launch may move its `outputs`."""
        before = {name: np.isnan(cells) for name, cells in outputs().items()}
        yield
        for name, cells in outputs().items():
            if count := np.count_nonzero(np.isnan(cells) & ~before[name]):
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
        for n in (n for n in plan.writes if launch.buffers[n].pristine):
            launch.operand(n).untracked_view(halo=True)[...] = 0  # stale NaNs would hide new ones

        def outputs() -> dict[str, NDArray[Any]]:
            return {
                f"`{plan.operands[n].name}`": launch.operand(n).untracked_view(halo=True)
                for n in plan.writes
            }

        return Site(plan.function.name, host_location(), step).watching("forward", outputs)


@contextmanager
def debug_nans() -> Iterator[None]:
    """Inside, the first launch to make a NaN raises, naming its line and step. This is slow.

    Enter it outside `grad` and its kin, and it watches their derivatives too.
    """
    if current_recorder() is not None and not isinstance(current_recorder(), NanWatch):
        raise KernelError("enter `debug_nans` outside any differentiated function or program")
    with recording(NanWatch()):
        yield
