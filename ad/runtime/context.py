"""The base class of both modes, which tracks active buffers and refuses to lose a gradient."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from undertow.ad.transforms.batches import BatchDerivative
from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import Array, KernelError
from undertow.kernels.extend import (
    SINGLE_PROCESS,
    ActiveFlags,
    Backend,
    Buffer,
    BufferId,
    Capture,
    Collective,
    Launch,
    Owner,
    ProgramError,
    Ranks,
    Replay,
    Storage,
    current_recorder,
    extent,
    overlap,
    recording,
)

from .watchers import LaunchSite, Watcher


class GradientError(KernelError):
    """The function did something that would make its derivative wrong."""


class Differentiation(Owner):
    """The recorder for one call of a differentiated function.

    A subclass supplies `execute`, which makes it forward mode or reverse mode. For a second
    derivative, one runs inside another, its `parent`. The outermost owns every active buffer, and
    each has a bit in the `claims` of those that are active for it.
    """

    def __init__(self) -> None:
        self.parent: Differentiation | None = None
        self.step: int | None = None  # the iteration of the `steps` loop that is running
        self.watcher: Watcher | None = None
        self.ranks = SINGLE_PROCESS  # replaced at the first collective operation
        self.ever_active: weakref.WeakSet[BufferId] = weakref.WeakSet()
        # Buffers that a rule wrote to as a side effect, which the derivative does not follow.
        self.rule_scratch: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._thread = threading.get_ident()
        self._bit = 1  # its bit in a buffer's `claims`, which is 2 if it has a parent
        self._claimed: weakref.WeakSet[Buffer] = weakref.WeakSet()
        # The arguments that were copied, with their names, by buffer or under None if borrowed.
        self._originals: dict[Buffer | None, list[tuple[Array, str]]] = {}
        self._ignoring_activity = False
        self.failure: BaseException | None = None
        self.unchecked_backends: set[Backend] = set()  # they may have an error still to report

    @staticmethod
    def current() -> Differentiation | None:
        """Return the innermost differentiation that is in progress, or None."""
        recorder = current_recorder()
        return recorder if isinstance(recorder, Differentiation) else None

    @contextmanager
    def running(self, *, may_nest: bool = False) -> Iterator[None]:
        """Intercept the launches in a `with` block. No array stays active after it ends."""
        if isinstance(outer := current_recorder(), Capture):
            raise ProgramError("a program cannot take a derivative; differentiate a call of it")
        if isinstance(outer, Differentiation):
            if outer.parent:
                raise GradientError("derivatives can be nested only to the second order")
            if not may_nest:
                raise GradientError("`autodiff` cannot be nested; use `grad`, `vjp` or `jvp`")
            self.parent, self._bit = outer, 2
        self.watcher = outer if isinstance(outer, Watcher) else None
        try:
            with recording(self):
                yield
            self.require_complete()
        finally:
            for buffer in self._claimed:
                buffer.claims &= ~self._bit
                buffer.owner = buffer.owner if buffer.claims else None
            self._originals.clear()

    def outside(self) -> AbstractContextManager[None]:
        """Return a context in which only the parent, if there is one, sees the launches."""
        return recording(self.parent)

    def begin_loop(self, loop: Iterable[int]) -> None:
        """Take note that a `steps` loop begins."""

    def begin_step(self) -> None:
        """Take note that a step of the loop begins."""

    def end_loop(self) -> None:
        """Take note that the loop has ended."""

    def flush(self) -> None:
        """Run any launches that have been accepted and not yet run."""
        if self.parent:
            self.parent.flush()

    def note_failure(self, error: BaseException) -> None:
        """Remember that a launch failed partway, in case the function catches the error."""
        self.failure = error

    def require_complete(self) -> None:
        """Raise an error if any launch has failed, including one that ran asynchronously."""
        for backend in self.unchecked_backends:
            backend.raise_pending_errors()
        if self.failure is not None:
            cause = "a launch failed partway and the error was caught, so its derivative is lost"
            raise GradientError(cause) from self.failure

    @contextmanager
    def ignoring_activity(self) -> Iterator[None]:
        """Treat every array as a constant inside a `with` block, at every order."""
        outer, self._ignoring_activity = self._ignoring_activity, True
        try:
            with self.parent.ignoring_activity() if self.parent else nullcontext():
                yield
        finally:
            self._ignoring_activity = outer

    def may_use(self, buffer: Buffer) -> bool:
        """Return whether a buffer that has an owner belongs to this differentiation's nest."""
        return buffer.owner is (self.parent or self)

    def is_active(self, buffer: Buffer) -> bool:
        """Return whether this derivative is being taken through a buffer."""
        return bool(buffer.claims & self._bit) and self.may_use(buffer)

    def claim(self, buffer: Buffer) -> None:
        """Make a buffer active, other than by a launch."""
        if buffer.owner is not None and not self.may_use(buffer):
            raise buffer.owner.outside_use_error()
        self.flush()
        self.activate(buffer)

    def activate(self, buffer: Buffer) -> None:
        """Mark a buffer as active."""
        buffer.owner = self.parent or self
        buffer.claims |= self._bit
        self._claimed.add(buffer)
        self.ever_active.add(buffer.tag)

    def forbid_original(self, original: Array, path: str) -> None:
        """Refuse later uses of an array, because the function was given a copy to use instead."""
        key = None if original.buffer.borrowed else original.buffer
        self._originals.setdefault(key, []).append((original, path))

    def check_read(self, arrays: Sequence[Array]) -> None:
        """Raise an error if the arrays are forbidden originals or belong to another context."""
        if threading.get_ident() != self._thread:
            raise self.outside_use_error()
        for array in arrays:
            owner = array.buffer.owner
            if owner is not None and not self.may_use(array.buffer):
                raise owner.outside_use_error()
            key = None if array.buffer.borrowed else array.buffer
            for original, path in () if self._ignoring_activity else self._originals.get(key, ()):
                if overlap(array, original):
                    raise GradientError(
                        f"this uses the original of {path}, but the function was given a copy, so "
                        "the gradient would be lost; use the argument that the function "
                        "receives, or `stop_gradient` if a constant is meant"
                    )
        if self.parent:
            self.parent.check_read(arrays)

    def _needs_checks(self, buffers: Sequence[Buffer], writes: Sequence[int]) -> bool:
        """Return False if launches on these buffers are sure to pass `_check`."""
        if self.watcher or threading.get_ident() != self._thread:
            return True
        for n in [n for n, buffer in enumerate(buffers) if buffer.borrowed]:
            start, stop = buffers[n].address, buffers[n].address + buffers[n].tag.nbytes
            extents = [extent(original) for original, _ in self._originals.get(None, ())]
            if n in writes or any(low < stop and start < high for low, high in extents):
                return True
        is_scratch = self.rule_scratch and not self.rule_scratch.isdisjoint(buffers)
        return bool(is_scratch) or not self._originals.keys().isdisjoint(buffers)

    def _check(self, launch: Launch) -> None:
        """Raise an error if part of the derivative would be lost in a launch."""
        plan, buffers = launch.plan, launch.buffers
        to_check = [n for n, b in enumerate(buffers) if b.borrowed or b in self._originals]
        self.check_read([launch.operand(n) for n in to_check])
        if not self.rule_scratch.isdisjoint(buffers):
            raise GradientError(
                "this uses an array that a rule wrote to on the side, so its gradient would be "
                "lost; use what the rule returns"
            )
        derivative = Derivative.of(plan, active) if any(active := self._flags(buffers)) else None
        for n in derivative.outputs if derivative else ():
            if buffers[n].borrowed and not active[n]:
                name = plan.operands[n].name
                raise GradientError(
                    f"`{name}` has been exported to CuPy, so an active value written there would "
                    "leave the tape unseen; export a copy of it, or write to a new `Array`"
                    if isinstance(buffers[n].storage, Storage)
                    else f"`{name}` is a NumPy array or a CuPy array, and an active value written "
                    "there would leave the tape unseen; make it an `Array` with `arch.zeros`, or "
                    "declare it `Duplicated`",
                    kernel=plan.function.name,
                )

    def _flags(self, buffers: Sequence[Buffer]) -> tuple[bool, ...]:
        """Return whether each buffer is active."""
        bit = 0 if self._ignoring_activity else self._bit
        return tuple([buffer.claims & bit != 0 for buffer in buffers])

    def launch(self, launch: Launch) -> None:
        """Check a launch, and differentiate it."""
        if self._needs_checks(launch.buffers, launch.plan.writes):
            self._check(launch)
        if self.watcher is None:
            return self._differentiate(Replay.of_launch(launch))
        with self.watcher.watching(launch, self.step):
            self._differentiate(Replay.of_launch(launch), self.watcher.site(launch, self.step))

    def communicate(self, collective: Collective, array: Array) -> None:
        """Check a collective operation, and differentiate it."""
        self.check_read([array])
        self._differentiate(Replay.of_collective(collective, array))

    def replay(self, replay: Replay) -> None:
        """Differentiate a program's batch: as a whole if possible, or else launch by launch."""
        self.unchecked_backends.add(replay.batch.backend)
        if self._needs_checks(replay.buffers, replay.batch.writes):
            return super().replay(replay)
        self._differentiate(replay)

    def _differentiate(self, replay: Replay, site: LaunchSite | None = None) -> None:
        """Activate the buffers that a batch writes active values to, and execute it."""
        batch, buffers = replay[:2]
        is_active = True in (flags := self._flags(buffers))
        if batch.ranks:
            is_active = self.is_active_on_any_rank(batch.ranks, is_active)
        derivative = BatchDerivative.of(batch, activity := flags if is_active else None)
        for n in derivative.activated if derivative else ():
            self.activate(buffers[n])
        try:
            self.execute(replay, activity, site)
        except BaseException as error:
            self.failure = error
            raise

    def execute(self, replay: Replay, activity: ActiveFlags, site: LaunchSite | None) -> None:
        """Run a batch that has been checked. `site` is given under a watcher."""
        raise NotImplementedError

    def is_active_on_any_rank(self, ranks: Ranks, is_active: bool) -> bool:
        """Return whether any rank is active, so that all ranks record the same communication."""
        self.ranks = ranks
        return ranks.any(is_active)

    def outside_use_error(self) -> KernelError:
        """Return the error for using an active array outside this differentiation."""
        return GradientError(
            "an active array is used where its differentiation cannot see it: in another thread, "
            "or in a custom rule that was not given it as an argument"
        )

    def export_error(self, how: str) -> KernelError:
        """Return the error for reading an active array on the host, as `how` describes."""
        return GradientError(
            f"{how} would take an active value off the tape and lose its gradient; keep it as an "
            "`Array`, on which most NumPy functions work, or leave on purpose with "
            "`ad.stop_gradient`"
        )
