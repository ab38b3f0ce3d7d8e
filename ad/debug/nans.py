"""`debug_nans`, which finds the launch where a NaN first appears."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import numpy as np

from undertow.ad.runtime.watchers import Watcher
from undertow.kernels import Array, KernelError
from undertow.kernels.extend import Launch, Location, current_recorder, recording, user_location


class NanError(KernelError, FloatingPointError):
    """A launch, or its derivative, produced a NaN."""


class NanSite(NamedTuple):
    """The kernel, line and step of a launch, for reporting a NaN that it produces."""

    kernel: str
    location: Location
    step: int | None

    @contextmanager
    def watching(self, sweep: str, outputs: Mapping[str, Array]) -> Iterator[None]:
        """Raise `NanError` if a `with` block puts a NaN in a cell that did not hold one."""
        before = {name: np.isnan(a.untracked_view(halo=True)) for name, a in outputs.items()}
        yield
        for name, array in outputs.items():
            if count := np.count_nonzero(np.isnan(array.untracked_view(halo=True)) & ~before[name]):
                when = sweep if self.step is None else f"{sweep}, in step {self.step}"
                cause = f"NaN first appears going {when}, in {count} of the cells of {name}"
                raise NanError(cause, self.location, self.kernel)


class NanWatcher(Watcher):
    """The watcher that `debug_nans` installs."""

    def watching(self, launch: Launch, step: int | None) -> AbstractContextManager[None]:
        """Return a context in which to run a launch, which then looks for new NaNs."""
        plan = launch.plan
        outputs = {f"`{plan.operands[n].name}`": launch.operand(n) for n in plan.writes}
        for array in (array for array in outputs.values() if array.buffer.is_unwritten):
            array.untracked_fill(0, halo=True)  # stale NaNs would hide new ones
            array.buffer.is_unwritten = True
        return self.site(launch, step).watching("forward", outputs)

    def site(self, launch: Launch, step: int | None) -> NanSite:
        """Return the site of a launch that is being made now."""
        return NanSite(launch.plan.function.name, user_location(), step)


@contextmanager
def debug_nans() -> Iterator[None]:
    """Return a context in which the first launch to produce a NaN raises an error.

    Enter it outside `grad` and the other derivative functions, and it checks their adjoint and
    tangent kernels too. It reads every output of every launch on the host, so it is slow.

    Raises
    ------
    KernelError
        If a NaN appears. That error is also a `FloatingPointError`, and gives the kernel, the line
        and the step of any `steps` loop. It is an error, too, to enter the context inside a
        differentiated function or a program.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow import ad
    >>> from undertow.kernels import CPU
    >>> try:
    ...     with ad.debug_nans():
    ...         np.sqrt(CPU().array([4.0, -1.0]))
    ... except FloatingPointError as error:
    ...     print(error.cause)  # doctest: +ELLIPSIS
    NaN first appears going forward, in 1 of the cells of ...
    """
    if current_recorder() is not None and not isinstance(current_recorder(), NanWatcher):
        raise KernelError("enter `debug_nans` outside any differentiated function or program")
    with recording(NanWatcher()):
        yield
