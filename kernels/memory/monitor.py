"""The hook through which a gradient or a program watches what happens to memory.

This is the half of the hook that memory, arrays and back ends need. `runtime.recorder` extends it
with the half that intercepts launches.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from undertow.kernels.core.errors import KernelError


class Monitor:
    """An observer of host reads and of failures. This base class allows everything."""

    def check_read(self, arrays: Sequence[Any]) -> None:
        """Raise an error if these `Array` objects may not be read in this context."""

    def check_control_flow(self) -> None:
        """Raise an error if arrays may not decide the host's control flow in this context."""

    def note_unrepeatable(self, cause: str) -> None:
        """Take note of a side effect that a replay of the launches would leave out."""

    def note_failure(self, error: BaseException) -> None:
        """Take note that an earlier launch failed partway."""


class BufferOwner(Monitor):
    """A gradient or a program that has claimed a buffer, so that nothing else may use it."""

    def outside_use_error(self) -> KernelError:
        """Return the error for using the buffer outside the owner's context."""
        raise NotImplementedError

    def export_error(self, how: str) -> KernelError:
        """Return the error for reading the buffer on the host in the way that `how` describes."""
        raise NotImplementedError


MONITOR: ContextVar[Monitor | None] = ContextVar("undertow.monitor", default=None)
current_monitor = MONITOR.get
