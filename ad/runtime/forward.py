"""Forward mode at run time: each launch is replaced by its tangent kernel."""

from __future__ import annotations

import weakref
from contextlib import AbstractContextManager, nullcontext

from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import Array
from undertow.kernels.extend import Buffer, BufferId, Collective, Launch, user_location

from .context import Differentiation
from .leaves import shadow_of
from .nans import Site


class Tangents(Differentiation):
    """Holds a tangent for each active buffer, for as long as the buffer lives."""

    def __init__(self) -> None:
        super().__init__()
        self._tangents: weakref.WeakKeyDictionary[BufferId, Buffer] = weakref.WeakKeyDictionary()

    def __getitem__(self, tag: BufferId) -> Buffer:
        if tag not in self._tangents:
            self._tangents[tag] = Buffer.zeros_like(tag)
        return self._tangents[tag]

    def carry_out(
        self, launch: Launch, derivative: Derivative | None, activated: list[Buffer]
    ) -> None:
        if derivative is None:
            launch.run()
            return
        plan, buffers, offsets = derivative.tangent, launch.buffers, launch.offsets
        sources = [
            self[buffers[n].tag] if is_shadow else buffers[n] for n, is_shadow in plan.origins
        ]
        watching = nullcontext() if self.nans is None else self._watching(launch, derivative)
        with watching:
            plan.run(sources, [offsets[n] for n, _ in plan.origins], launch.scalars, launch.arch)

    def carry_out_collective(self, collective: Collective, array: Array, is_active: bool) -> None:
        collective.run(array)
        if is_active:
            collective.run(shadow_of(array, self))

    def _watching(self, launch: Launch, derivative: Derivative) -> AbstractContextManager[None]:
        plan = launch.plan
        outputs = {
            f"the tangent of `{plan.operands[n].name}`": shadow_of(launch.operand(n), self)
            for n in derivative.outputs
        }
        return Site(plan.function.name, user_location(), self.step).watching("forward", outputs)
