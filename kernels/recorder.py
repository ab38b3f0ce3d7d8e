"""The hook through which something else can watch, or replace, the launches of a context."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from .array import Array
    from .errors import KernelError
    from .plan import Launch


class Recorder(Protocol):
    def launch(self, launch: Launch) -> None:
        """Carry out a launch in place of `launch.run()`."""

    def admit(self, arrays: Sequence[Array]) -> None:
        """Raise if these arrays may not be read in this context."""


class Owner(Recorder, Protocol):
    """A recorder that has claimed some buffers, which may then be used only under it."""

    def refuse_outsider(self) -> KernelError:
        """The error for using a buffer that this recorder owns from outside its context."""

    def refuse_export(self, how: str) -> KernelError:
        """The error for reading such a buffer on the host."""


_current: ContextVar[Recorder | None] = ContextVar("undertow.recorder", default=None)
current_recorder = _current.get


@contextmanager
def recording(recorder: Recorder | None) -> Iterator[None]:
    token = _current.set(recorder)
    try:
        yield
    finally:
        _current.reset(token)
