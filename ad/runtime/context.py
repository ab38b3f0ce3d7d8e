"""The base class of both modes, which tracks active buffers and refuses to lose a gradient."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import Array, KernelError
from undertow.kernels.extend import (
    SINGLE_PROCESS,
    Backend,
    Buffer,
    BufferId,
    Capture,
    Collective,
    Launch,
    Owner,
    ProgramError,
    Ranks,
    Storage,
    current_recorder,
    extent,
    overlap,
    recording,
)

from .watchers import Watcher


class GradientError(KernelError):
    """The function did something that would make its derivative wrong."""


class Differentiation(Owner):
    """The recorder for one call of a differentiated function.

    A buffer is active while this object owns it. A subclass supplies `execute` and
    `execute_collective`, which make it forward mode or reverse mode.
    """

    def __init__(self) -> None:
        self.step: int | None = None  # the iteration of the `steps` loop that is running
        self.watcher: Watcher | None = None
        self.ranks = SINGLE_PROCESS  # replaced at the first collective operation
        self.ever_active: weakref.WeakSet[BufferId] = weakref.WeakSet()
        # Buffers that a rule wrote to as a side effect, which the derivative does not follow.
        self.rule_scratch: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._thread = threading.get_ident()
        self._claimed: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._originals: dict[Buffer | None, list[tuple[Array, str]]] = {}
        self._ignoring_activity = False
        self.failure: BaseException | None = None
        self.unchecked_backends: set[Backend] = set()  # they may have an error still to report

    @staticmethod
    def current() -> Differentiation | None:
        """Return the differentiation that is in progress, or None."""
        recorder = current_recorder()
        return recorder if isinstance(recorder, Differentiation) else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Intercept the launches in a `with` block. No array stays active after it ends."""
        if Differentiation.current():
            raise GradientError(
                "derivatives cannot be nested; for a Hessian-vector product, take differences of "
                "the gradient"
            )
        outer = current_recorder()
        if isinstance(outer, Capture):
            raise ProgramError("a program cannot take a derivative; differentiate a call of it")
        self.watcher = outer if isinstance(outer, Watcher) else None
        try:
            with recording(self):
                yield
            self.require_complete()
        finally:
            for buffer in self._claimed:
                buffer.owner = None
            self._originals.clear()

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
        """Treat every array as a constant inside a `with` block."""
        outer, self._ignoring_activity = self._ignoring_activity, True
        try:
            yield
        finally:
            self._ignoring_activity = outer

    def claim(self, buffer: Buffer) -> None:
        """Make a buffer active."""
        if buffer.owner is not None and buffer.owner is not self:
            raise buffer.owner.outside_use_error()
        buffer.owner = self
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
            if owner is not None and owner is not self:
                raise owner.outside_use_error()
            key = None if array.buffer.borrowed else array.buffer
            for original, path in () if self._ignoring_activity else self._originals.get(key, ()):
                if overlap(array, original):
                    raise GradientError(
                        f"this uses the original of {path}, but the function was given a copy, so "
                        "the gradient would be lost; use the argument that the function "
                        "receives, or `stop_gradient` if a constant is meant"
                    )

    def can_skip_checks(self, buffers: Sequence[Buffer], writes: Sequence[int]) -> bool:
        """Return whether launches on these buffers are sure to pass every check in `launch`."""
        if self.watcher or self._ignoring_activity or threading.get_ident() != self._thread:
            return False
        for n in [n for n, buffer in enumerate(buffers) if buffer.borrowed]:
            start, stop = buffers[n].address, buffers[n].address + buffers[n].tag.nbytes
            extents = [extent(original) for original, _ in self._originals.get(None, ())]
            if n in writes or any(low < stop and start < high for low, high in extents):
                return False
        is_clean = not self.rule_scratch or self.rule_scratch.isdisjoint(buffers)
        return is_clean and self._originals.keys().isdisjoint(buffers)

    def launch(self, launch: Launch) -> None:
        """Check a launch, activate the buffers that it writes active values to, and run it."""
        plan, buffers = launch.plan, launch.buffers
        to_check = [n for n, b in enumerate(buffers) if b.borrowed or b in self._originals]
        self.check_read([launch.operand(n) for n in to_check])
        if self.rule_scratch and not self.rule_scratch.isdisjoint(buffers):
            raise GradientError(
                "this uses an array that a rule wrote to on the side, so its gradient would be "
                "lost; use what the rule returns"
            )
        active = tuple([b.owner is self and not self._ignoring_activity for b in buffers])
        derivative = Derivative.of(plan, active) if any(active) else None
        activated = [n for n in derivative.outputs if not active[n]] if derivative else []
        for n in activated:
            if buffers[n].borrowed:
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
        for n in activated:
            self.claim(buffers[n])
        try:
            if self.watcher is None:
                self.execute(launch, derivative, [buffers[n] for n in activated])
            else:
                with self.watcher.watching(launch, self.step):
                    self.execute(launch, derivative, [buffers[n] for n in activated])
        except BaseException as error:
            self.failure = error
            raise

    def execute(
        self, launch: Launch, derivative: Derivative | None, activated: list[Buffer]
    ) -> None:
        """Run a launch that has been checked.

        `derivative` is None if it writes nothing active. `activated` lists the buffers that it is
        the first to make active.
        """
        raise NotImplementedError

    def communicate(self, collective: Collective, array: Array) -> None:
        """Check a collective operation, activate its array if any rank has, and run it."""
        self.check_read([array])
        is_active = array.buffer.owner is self and not self._ignoring_activity
        if is_active := self.is_active_on_any_rank(collective.ranks, is_active):
            self.claim(array.buffer)
        self.execute_collective(collective, array, is_active)

    def is_active_on_any_rank(self, ranks: Ranks, is_active: bool) -> bool:
        """Return whether any rank is active, so that all ranks record the same communication."""
        self.ranks = ranks
        return ranks.any(is_active)

    def execute_collective(self, collective: Collective, array: Array, is_active: bool) -> None:
        """Run a collective operation that has been checked."""
        raise NotImplementedError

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
            "`Array` (ufuncs and `sum` work on one), or leave on purpose with `ad.stop_gradient`"
        )
