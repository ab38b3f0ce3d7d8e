"""Report the progress of a forward run and of its reverse sweep."""

from __future__ import annotations

import sys
from typing import Any, Self

from undertow import ad
from undertow.model.models.base import Model
from undertow.model.models.callbacks import read_only

_REVERSE_UPDATES = 50  # about how often the bar moves during a reverse sweep


def _can_redraw_lines() -> bool:
    """Return whether standard error is a terminal or a notebook's cell, which is not a terminal."""
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


class Progress:
    """A progress report on standard error: a bar on a terminal or in a notebook, or a line a stage.

    With `in_tenths`, for a long run, there is also a line for each tenth of the steps.
    """

    def __init__(
        self, steps: int, *, shown: bool, in_tenths: bool = False, unit: str = "step"
    ) -> None:
        self._steps, self._shown, self._in_tenths = steps, shown, in_tenths
        self._stage, self._unit = "", unit
        self._bar: Any = None
        self._done = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def begin(self, stage: str, runs: int = 1) -> None:
        """Start reporting a stage that consists of `runs` runs of the simulation."""
        self._stage, self._done = stage, 0
        if self._shown and _can_redraw_lines():
            from tqdm import tqdm

            self.__exit__()
            self._bar = tqdm(desc=stage, total=runs * self._steps, unit=self._unit, leave=False)
        elif self._shown:
            print(f"{stage}: {runs * self._steps} {self._unit}s", file=sys.stderr, flush=True)

    @read_only
    def after_step(self, model: Model) -> None:
        """Count one forward step. Use this as a callback."""
        self.advance()

    def advance(self) -> None:
        """Count one unit of work."""
        self._done += 1
        if self._bar is not None:
            self._bar.update()
        elif self._shown and self._in_tenths and 10 * self._done % self._steps < 10:
            print(f"{self._stage}: {self._done / self._steps:.0%}", file=sys.stderr, flush=True)

    @read_only
    def after_taped_step(self, model: Model) -> None:
        """Count one step of a differentiated run, and leave markers for the reverse sweep."""
        self.after_step(model)
        if (
            self._shown
            and (self._steps - self._done) % max(1, self._steps // _REVERSE_UPDATES) == 0
        ):
            ad.observe_cotangents(self._update_reverse, self._done)

    def _update_reverse(self, step: int) -> None:
        if self._stage != "reverse sweep":
            self.begin("reverse sweep")
        if self._bar is not None:
            self._bar.update(self._steps - step - self._bar.n)
