"""The hook through which something else can watch, or replace, the launches of a context."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from undertow.kernels.arrays.array import Array
    from undertow.kernels.core.errors import KernelError
    from undertow.kernels.memory.buffers import Buffer
    from undertow.kernels.programs.batch import Replay

    from .collectives import Collective
    from .plan import Launch


class Recorder:
    """As it stands, it changes nothing."""

    def launch(self, launch: Launch) -> None:
        """Carry out a launch in place of `launch.run()`."""
        launch.run()

    def replay(self, replay: Replay) -> None:
        """Carry out a program's launches in place of `replay.run()`."""
        for launch in replay.launches():
            self.launch(launch)

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """Carry out a call whose own Python matters, as a rule's does."""
        return function(*args)

    def communicate(self, collective: Collective, array: Array) -> None:
        """Carry out a collective operation in place of `collective.run(array)`."""
        collective.run(array)

    def admit(self, arrays: Sequence[Array]) -> None:
        """Raise if these arrays may not be read in this context."""

    def admit_test(self) -> None:
        """Raise if arrays may not decide the host's control flow in this context."""

    def note_unrepeatable(self, cause: str) -> None:
        """Something has happened that a replay of the launches would leave out."""

    def note_failure(self, error: BaseException) -> None:
        """An earlier launch has failed partway."""

    def may_use(self, buffer: Buffer) -> bool:
        """Whether this context can launch on a buffer that has an owner."""
        return buffer.owner is self


class Owner(Recorder):
    """A recorder that claims buffers, which may then be used only under it."""

    def refuse_outsider(self) -> KernelError:
        """The error for using a buffer that this recorder owns from outside its context."""
        raise NotImplementedError

    def refuse_export(self, how: str) -> KernelError:
        """The error for reading such a buffer on the host."""
        raise NotImplementedError


_current: ContextVar[Recorder | None] = ContextVar("undertow.recorder", default=None)
current_recorder = _current.get


def recorder_for(buffers: Sequence[Buffer]) -> Recorder | None:
    """The current recorder. Refuses buffers that belong to another."""
    recorder = current_recorder()
    for buffer in buffers:
        if (owner := buffer.owner) is None or owner is recorder:
            continue
        if recorder is None or not recorder.may_use(buffer):
            raise owner.refuse_outsider()
    return recorder


@contextmanager
def recording(recorder: Recorder | None) -> Iterator[None]:
    token = _current.set(recorder)
    try:
        yield
    finally:
        _current.reset(token)
