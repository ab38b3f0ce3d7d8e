"""Running a rule's functions off the tape, while checking which arrays they use."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from undertow.ad.runtime.context import Differentiation, GradientError
from undertow.ad.runtime.leaves import as_array, is_array, is_float
from undertow.ad.runtime.tape import Tape
from undertow.ad.runtime.trees import arrays_in, float_leaves
from undertow.kernels import Array
from undertow.kernels.extend import (
    ArrayTree,
    Buffer,
    Collective,
    Launch,
    Ranks,
    Recorder,
    Replay,
    logical_time,
    recording,
)

from .entries import Operands, RuleCallEntry
from .fingerprints import Fingerprint


class NoTangentRule(GradientError):
    """Forward mode reached a custom rule that has no `tangent`."""

    @staticmethod
    def of(name: str) -> NoTangentRule:
        """Return the error for the rule with this name."""
        return NoTangentRule(
            f"the rule `{name}` has no `tangent`, which forward mode and second derivatives need"
        )


def zero_unless_array(_: str, leaf: Any) -> Any:
    """Return zero for a float or a NumPy array, which a rule treats as a constant."""
    return leaf if isinstance(leaf, Array) else np.zeros_like(leaf)[()]


def _call_unrecorded(function: Callable[[ArrayTree], ArrayTree], args: ArrayTree) -> ArrayTree:
    with recording(None):
        return function(args)


class RuleCall:
    """One call of a rule during a differentiation."""

    def __init__(self, context: Differentiation, name: str, args: tuple[Any, ...]) -> None:
        self.context, self.name, self.ended = context, name, 0
        context.flush()
        self.arrays = arrays_in(args)
        context.check_read([as_array(leaf) for _, leaf in float_leaves(args, "") if is_array(leaf)])
        self.buffers = [array.buffer for array in self.arrays]
        self.inputs = Operands(args)
        self.is_active = any(map(context.is_active, self.buffers))
        self.ranks: Ranks | None = None  # set if the rule's functions communicate
        self.uses_gpu = False
        self.note_devices(self.buffers)

    def note_devices(self, buffers: Sequence[Buffer]) -> None:
        """Note where some memory that the rule uses is."""
        self.uses_gpu |= any(buffer.backend.device is not None for buffer in buffers)

    def unrecorded(self, *, backward: bool = False) -> AbstractContextManager[None]:
        """Return a context for the rule's functions, which checks launches but records none."""
        return recording(_InsideRule(self, backward))

    def as_reverse(self, pull_back: Callable[..., None], *args: Any) -> Callable[..., None]:
        """End the call, and return `pull_back` with `args` bound, to run in the reverse sweep."""
        self.ended = logical_time()
        # The tape keeps this call, and must not keep its arguments' memory with it.
        self.arrays, self.buffers = [], []

        def watched(*more: Any) -> None:
            with self.unrecorded(backward=True):
                pull_back(*args, *more)

        return watched

    def store_result(
        self, function: Callable[[ArrayTree], ArrayTree], result: ArrayTree, destination: ArrayTree
    ) -> Operands:
        """Copy `result` to `destination`, which becomes active if the inputs are.

        In a checkpointed loop, also record `function`, which recomputes `result` from the inputs.
        """
        if self.ranks:
            self.is_active = self.context.is_active_on_any_rank(self.ranks, self.is_active)
        outputs, arrays = Operands(destination), arrays_in(destination)
        buffers = [array.buffer for array in arrays]
        for array in arrays:
            if self.is_active and is_float(array):
                self.context.claim(array.buffer)
        if isinstance(self.context, Tape) and self.context.is_in_checkpointed_loop:
            entry = RuleCallEntry(
                self.name,
                functools.partial(_call_unrecorded, function),
                self.inputs,
                outputs,
                Fingerprint(self.arrays, result, self.uses_gpu),
                must_run_to_save=bool(self.ranks),
            )
            with self.context.recording(entry, self.buffers + buffers):
                outputs.store(buffers, result)
        else:
            outputs.store(buffers, result)
        return outputs


class _InsideRule(Recorder):
    """The recorder while a rule's functions run. It checks their use of outside arrays."""

    def __init__(self, call: RuleCall, backward: bool) -> None:
        self._call, self._backward, self._began = call, backward, logical_time()

    def check_read(self, arrays: Sequence[Array]) -> None:
        call, context = self._call, self._call.context
        if not self._backward:
            context.check_read(arrays)
        for buffer in (array.buffer for array in arrays if self._backward):
            if buffer.tag in context.ever_active:
                raise context.outside_use_error()
            changed = call.ended < buffer.version < self._began
            if changed and buffer not in context.rule_scratch:
                raise GradientError(
                    f"the reverse of `{call.name}` reads an array that has changed since the rule "
                    "was called; with `custom_rule`, pass it as an argument"
                )

    def launch(self, launch: Launch) -> None:
        self._note_writes([launch.buffers[n] for n in launch.plan.writes])
        self.check_read([launch.operand(n) for n in range(len(launch.buffers))])
        launch.run()
        self._call.note_devices(launch.buffers)

    def replay(self, replay: Replay) -> None:
        batch, buffers, origins, _ = replay
        self._call.ranks = batch.ranks or self._call.ranks
        self._note_writes([buffers[n] for n in batch.writes])
        self.check_read(
            [
                Array(batch.arch, buffers[n], origins[n] + at, layout)
                for n, at, layout, _ in batch.uses
            ]
        )
        replay.run()
        self._call.note_devices(buffers)

    def communicate(self, collective: Collective, array: Array) -> None:
        self._call.ranks = collective.ranks
        self._note_writes([array.buffer])
        self.check_read([array])
        collective.run(array)

    def _note_writes(self, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            if buffer.tag.serial < self._began and self._call.is_active:
                self._call.context.rule_scratch.add(buffer)
