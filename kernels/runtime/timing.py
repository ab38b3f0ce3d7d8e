"""`profile`, which measures the time that each kernel takes."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from undertow.kernels.memory.backend import Backend

_TIMER: ContextVar[Profile | None] = ContextVar("undertow.timer", default=None)
current_timer = _TIMER.get


class KernelTime(NamedTuple):
    """The launches of one kernel in a profile."""

    name: str
    source: str  # the file and the line
    calls: int
    seconds: float


class Profile:
    """The times of the kernels that ran inside `profile`. Printing it gives a table.

    Attributes
    ----------
    seconds : float
        The length of the whole `with` block, including Python and compilation.
    """

    def __init__(self) -> None:
        self.seconds = self._began = 0.0
        self._totals: dict[Any, tuple[int, float]] = {}

    def start(self, backend: Backend) -> None:
        """Start timing the next operation."""
        backend.synchronize()
        self._began = time.perf_counter()

    def stop(self, plan: Any) -> None:
        """Count the time since the last start or stop towards a plan."""
        plan.backend.synchronize()
        elapsed = time.perf_counter() - self._began
        calls, seconds = self._totals.get(plan, (0, 0.0))
        self._totals[plan] = calls + 1, seconds + elapsed
        self._began = time.perf_counter()

    @property
    def kernels(self) -> list[KernelTime]:
        """The name, source line, number of launches and seconds of each kernel, slowest first."""
        rows: dict[tuple[str, str], tuple[int, float]] = {}
        for plan, (calls, seconds) in self._totals.items():
            place = getattr(plan, "location", None)
            key = plan.name, f"{Path(place.file).name}:{place.line}" if place else ""
            old = rows.get(key, (0, 0.0))
            rows[key] = old[0] + calls, old[1] + seconds
        return sorted((KernelTime(*k, *v) for k, v in rows.items()), key=lambda row: -row.seconds)

    def __str__(self) -> str:
        kernels = self.kernels
        rest = KernelTime(
            "Python and compilation", "", 0, self.seconds - sum(k[3] for k in kernels)
        )
        lines = [f"{'ms':>9} {'share':>6} {'launches':>9}  kernel"]
        for name, source, calls, seconds in (*kernels, rest):
            figures = f"{1e3 * seconds:9.2f} {seconds / (self.seconds or 1):6.1%} {calls or '':9}"
            lines.append(f"{figures}  {name}{f' ({source})' if source else ''}")
        return "\n".join(lines)


@contextmanager
def profile() -> Iterator[Profile]:
    """Measure the time that each kernel takes inside a `with` block, and each adjoint or tangent.

    Run the code once before, so that compilation does not count. Measuring adds a few microseconds
    to each launch, and makes a GPU finish each launch before the next begins.

    Yields
    ------
    Profile
        Print it after the block for a table. Its `kernels` has a row for each kernel, slowest
        first, with the attributes `name`, `source`, `calls` and `seconds`.

    Examples
    --------
    >>> from undertow import ad
    >>> from undertow.kernels import CPU, index, kernel, launch, profile
    >>> @kernel
    ... def square(y, x):
    ...     y[index()] = x[index()] ** 2
    >>> def total(x):
    ...     launch(CPU(), None, x.shape, square, y := CPU().zeros(x.shape), x)
    ...     return y.sum()
    >>> with profile() as times:
    ...     _ = ad.grad(total)(CPU().array([1.0, 2.0]))
    >>> sorted((row.name, row.calls) for row in times.kernels if "square" in row.name)
    [('adjoint of square', 1), ('square', 1)]
    """
    token, began = _TIMER.set(times := Profile()), time.perf_counter()
    try:
        yield times
    finally:
        times.seconds = time.perf_counter() - began
        _TIMER.reset(token)
