"""Reverse mode inside another differentiation.

The inner function runs once, under the outer differentiation, while a `Trace` lists its launches
and rules. Its gradient is then a rule whose functions replay the trace. The derivative of a
gradient along a direction equals the gradient of a directional derivative, so both modes of that
rule come from reverse over forward mode, and no adjoint kernel is ever differentiated.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from undertow.ad.rules.definitions import custom_rule, inactive_copies
from undertow.ad.rules.entries import Operands
from undertow.ad.runtime.context import Differentiation
from undertow.ad.runtime.forward import ForwardMode
from undertow.ad.runtime.leaves import is_float, private_copy
from undertow.ad.runtime.shadows import Shadows, add_to_shadow, shadow_of
from undertow.ad.runtime.tape import Tape
from undertow.ad.runtime.trees import arrays_in
from undertow.ad.runtime.watchers import LaunchSite
from undertow.kernels import Architecture, Array
from undertow.kernels.extend import (
    ActiveFlags,
    Buffer,
    BufferId,
    Collective,
    Replay,
    Source,
    current_recorder,
    layout_of,
)

_Memory = dict[BufferId, Buffer]


class _Event(NamedTuple):
    """Something that the function did: `repeat` does it again, on the buffers of `tags`."""

    repeat: Callable[[_Memory], object]
    tags: Sequence[BufferId] = ()


def _whole(buffer: Buffer, dtype: np.dtype[Any], arch: Architecture) -> Array:
    """Return all of a buffer as one row."""
    return Array(
        arch.local, buffer, 0, layout_of(dtype, (buffer.tag.nbytes // dtype.itemsize,), (0,))
    )


class Trace(Differentiation):
    """The recorder that lists what a function does, while the enclosing one carries that out.

    `inputs` has a copy of each buffer that was active, at either order, when it was first used.
    """

    def __init__(self) -> None:
        super().__init__()
        self.inputs: dict[BufferId, Array] = {}
        self._events: list[_Event] = []
        self._versions: dict[BufferId, int] = {}
        self._loops: list[Iterator[int]] = []

    def see(self, array: Array) -> None:
        """Save the contents of an array's buffer, unless the trace has left them there."""
        self._see(array.buffer, array.dtype, array.arch, self.is_active(array.buffer))

    def _see(
        self, buffer: Buffer, dtype: np.dtype[Any], arch: Architecture, is_active: bool
    ) -> None:
        assert self.parent is not None
        if self._versions.get(tag := buffer.tag) == buffer.version and not buffer.borrowed:
            return
        if (is_active or self.parent.is_active(buffer)) and tag not in self._versions:
            with self.outside():
                self.inputs[tag] = _whole(buffer, dtype, arch).copy()
        else:
            kept: Source = buffer.freeze(0, tag.nbytes)
            kept = Buffer.copy_of(buffer, tag.nbytes) if buffer.borrowed else kept
            contents = None if buffer.is_unwritten else kept

            def restore(memory: _Memory) -> None:
                memory[tag] = (
                    Buffer.copy_of(contents, tag.nbytes) if contents else Buffer.zeros_like(tag)
                )

            self._events.append(_Event(restore, [tag]))
        self._versions[tag] = buffer.version

    def _add(self, repeat: Callable[[_Memory], object], buffers: Sequence[Buffer]) -> None:
        self._events.append(_Event(repeat, [buffer.tag for buffer in buffers]))
        self._versions |= {buffer.tag: buffer.version for buffer in buffers}

    def execute(self, replay: Replay, activity: ActiveFlags, site: LaunchSite | None) -> None:
        """List a run of a batch, and hand it on."""
        assert self.parent is not None
        batch, buffers, origins, numbers = replay
        tags, was_active = [b.tag for b in buffers], activity or (False,) * len(buffers)
        for buffer, dtype, is_active in zip(buffers, batch.dtypes, was_active, strict=True):
            self._see(buffer, dtype, batch.arch, is_active)
        self.parent.replay(replay)
        self._add(lambda m: Replay(batch, [m[t] for t in tags], origins, numbers).submit(), buffers)

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """List a call of a rule, and carry it out under the enclosing differentiation."""
        given = arrays_in(args)
        is_rule = function is not inactive_copies
        self.check_read(given if is_rule else [])
        for array in given:
            self.see(array)
        is_active = is_rule and any(self.is_active(array.buffer) for array in given)
        operands, versions = Operands(args), [array.buffer.version for array in given]
        with self.outside():
            made = arrays_in(result := function(*args))
        changed = [a for a, old in zip(given, versions, strict=True) if a.buffer.version != old]
        for array in filter(is_float, made + changed) if is_active else ():
            self.activate(array.buffer)
        tags = [array.buffer.tag for array in made]

        def repeat(memory: _Memory) -> None:
            again = function(*operands.on([memory[a.buffer.tag] for a in operands.arrays]))
            memory.update(zip(tags, (array.buffer for array in arrays_in(again)), strict=True))

        self._add(repeat, [array.buffer for array in given + made])
        return result

    def begin_loop(self, loop: Iterable[int]) -> None:
        """List the start of a `steps` loop, so that a replay is checkpointed in the same way."""
        loops = self._loops
        self._events.append(_Event(lambda _: loops.append(iter(loop))))

    def begin_step(self) -> None:
        """List the start of a step."""
        loops = self._loops
        self._events.append(_Event(lambda _: next(loops[-1])))

    def end_loop(self) -> None:
        """List the end of the loop."""
        loops = self._loops
        self._events.append(_Event(lambda _: loops.pop().close()))  # type: ignore[attr-defined]

    def repeat(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Array]:
        """Do everything again, in place on other inputs, and return the new outputs."""
        memory = {tag: array.buffer for tag, array in zip(self.inputs, inputs, strict=True)}
        last_use = {tag: n for n, event in enumerate(self._events) for tag in event.tags}
        last_use |= {array.buffer.tag: -1 for array in outputs}
        for n, event in enumerate(self._events):
            event.repeat(memory)
            for tag in {tag for tag in event.tags if last_use[tag] == n}:
                del memory[tag]
        return [array.with_buffer(memory[array.buffer.tag], array.offset) for array in outputs]


def pull_back(
    trace: Trace, arguments: Sequence[Array], outputs: Sequence[Array], cotangents: Sequence[Array]
) -> list[Array]:
    """Return the cotangents of a trace's arguments, in a way that can be differentiated.

    On several ranks, a replicated value counts as a separate variable on each.
    """
    tags, ranks = [array.buffer.tag for array in arguments], trace.ranks
    wanted = [*map([*trace.inputs].index, tags)]

    def sweep(inputs: Any, seeds: Any, directions: Any = None, more: Any = None) -> tuple[Any, Any]:
        """Return the gradient of the seeded outputs or, given directions, of their tangents."""
        if ranks.count > 1 and current_recorder():  # this tells the rule that all ranks take part
            Collective(ranks).submit(inputs[0].arch.zeros(1))
        tape, shadows, forward = Tape(), Shadows(), ForwardMode()
        with tape.running():
            inputs = [*map(private_copy, inputs)]
            with nullcontext() if directions is None else forward.running(may_nest=True):
                for n, array in enumerate(inputs):
                    tape.claim(array.buffer)
                    if directions is not None and directions.get(n) is not None:
                        forward.claim(array.buffer)
                        forward.add_tangent(array, directions[n], "a direction")
                results = seeded = trace.repeat(inputs, outputs)
            if directions is not None:
                seeded = [shadow_of(array, forward) for array in results]
            pairs = [*zip(seeded, seeds, strict=True), *zip(results, more or (), strict=False)]
            for array, seed in pairs:
                add_to_shadow(array, shadows, seed, "the result")
            seeded = [*map(private_copy, seeded)]
            tape.finish(shadows)
        return [shadow_of(array, shadows) for array in inputs], seeded

    def gradient(inputs: Any, seeds: Any) -> list[Array]:
        found, _ = sweep(inputs, seeds)
        return [found[n] for n in wanted]

    def reverse(args: Any, _: Any, directions: Any) -> tuple[Any, Any]:
        return sweep(args[0], args[1], dict(zip(wanted, directions, strict=True)))

    def tangent(args: Any, _: Any, dargs: Any) -> list[Array]:
        found, _ = sweep(args[0], args[1], dict(enumerate(dargs[0])), dargs[1])
        return [found[n] for n in wanted]

    rows = custom_rule(gradient, reverse, tangent)([*trace.inputs.values()], [*cotangents])
    for array, row in zip(arguments, rows, strict=True):
        if ranks.count > 1 and not array.is_sharded:
            Collective(ranks).submit(row)
    return [a.with_buffer(row.buffer, a.offset) for a, row in zip(arguments, rows, strict=True)]
