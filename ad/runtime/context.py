"""What both modes share: who owns an active buffer, and the ways a gradient could leak."""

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

from .nans import NanWatch


class GradientError(KernelError):
    """Something that would make a derivative wrong."""


class Differentiation(Owner):
    """The recorder for one call of a differentiated function. A buffer that it owns is active."""

    def __init__(self) -> None:
        self.step: int | None = None  # of the `steps` loop that is running
        self.nans: NanWatch | None = None
        self.ranks = SINGLE_PROCESS  # until it meets an operation that others take part in
        self.ever_active: weakref.WeakSet[BufferId] = weakref.WeakSet()
        self.rule_scratch: weakref.WeakSet[Buffer] = weakref.WeakSet()  # written behind our back
        self._thread = threading.get_ident()
        self._claimed: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._originals: dict[Buffer | None, list[tuple[Array, str]]] = {}
        self._ignoring_activity = False
        self.failure: BaseException | None = None
        self.unsettled: set[Backend] = set()  # these may have a fault still to report

    @staticmethod
    def current() -> Differentiation | None:
        recorder = current_recorder()
        return recorder if isinstance(recorder, Differentiation) else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Record what happens inside. However it ends, no array stays active."""
        if Differentiation.current():
            raise GradientError(
                "derivatives cannot be nested; for a Hessian-vector product, take differences of "
                "the gradient"
            )
        outer = current_recorder()
        if isinstance(outer, Capture):
            raise ProgramError("a program cannot take a derivative; differentiate a call of it")
        self.nans = outer if isinstance(outer, NanWatch) else None
        try:
            with recording(self):
                yield
            self.require_complete()
        finally:
            for buffer in self._claimed:
                buffer.owner = None
            self._originals.clear()

    def note_failure(self, error: BaseException) -> None:
        self.failure = error

    def require_complete(self) -> None:
        for backend in self.unsettled:
            backend.raise_pending_errors()
        if self.failure is not None:
            cause = "a launch failed partway and the error was caught, so its derivative is lost"
            raise GradientError(cause) from self.failure

    @contextmanager
    def ignoring_activity(self) -> Iterator[None]:
        outer, self._ignoring_activity = self._ignoring_activity, True
        try:
            yield
        finally:
            self._ignoring_activity = outer

    def claim(self, buffer: Buffer) -> None:
        if buffer.owner is not None and buffer.owner is not self:
            raise buffer.owner.outside_use_error()
        buffer.owner = self
        self._claimed.add(buffer)
        self.ever_active.add(buffer.tag)

    def forbid(self, original: Array, path: str) -> None:
        """`f` was given a copy of `original`, so whatever uses the original loses its gradient."""
        key = None if original.buffer.borrowed else original.buffer
        self._originals.setdefault(key, []).append((original, path))

    def check_read(self, arrays: Sequence[Array]) -> None:
        """Refuse arrays that this differentiation must not see used."""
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

    def is_routine(self, buffers: Sequence[Buffer], writes: Sequence[int]) -> bool:
        """Whether launches on these buffers are sure to pass every check that `launch` makes."""
        if self.nans or self._ignoring_activity or threading.get_ident() != self._thread:
            return False
        for n in [n for n, buffer in enumerate(buffers) if buffer.borrowed]:
            start, stop = buffers[n].address, buffers[n].address + buffers[n].tag.nbytes
            extents = [extent(original) for original, _ in self._originals.get(None, ())]
            if n in writes or any(low < stop and start < high for low, high in extents):
                return False
        is_clean = not self.rule_scratch or self.rule_scratch.isdisjoint(buffers)
        return is_clean and self._originals.keys().isdisjoint(buffers)

    def launch(self, launch: Launch) -> None:
        plan, buffers = launch.plan, launch.buffers
        suspects = [n for n, b in enumerate(buffers) if b.borrowed or b in self._originals]
        self.check_read([launch.operand(n) for n in suspects])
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
            if self.nans is None:
                self.carry_out(launch, derivative, [buffers[n] for n in activated])
            else:
                with self.nans.watching(launch, self.step):
                    self.carry_out(launch, derivative, [buffers[n] for n in activated])
        except BaseException as error:
            self.failure = error
            raise

    def carry_out(
        self, launch: Launch, derivative: Derivative | None, activated: list[Buffer]
    ) -> None:
        raise NotImplementedError

    def communicate(self, collective: Collective, array: Array) -> None:
        self.check_read([array])
        is_active = array.buffer.owner is self and not self._ignoring_activity
        if is_active := self.agree(collective.ranks, is_active):
            self.claim(array.buffer)
        self.carry_out_collective(collective, array, is_active)

    def agree(self, ranks: Ranks, is_active: bool) -> bool:
        """What is active on one rank is so on all, or they would not meet going backward."""
        self.ranks = ranks
        return ranks.any(is_active)

    def carry_out_collective(self, collective: Collective, array: Array, is_active: bool) -> None:
        raise NotImplementedError

    def outside_use_error(self) -> KernelError:
        return GradientError(
            "an active array is used where its differentiation cannot see it: in another thread, "
            "or in a custom rule that was not given it as an argument"
        )

    def export_error(self, how: str) -> KernelError:
        return GradientError(
            f"{how} would take an active value off the tape and lose its gradient; keep it as an "
            "`Array` (ufuncs and `sum` work on one), or leave on purpose with `ad.stop_gradient`"
        )
