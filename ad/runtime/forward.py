"""Forward mode at run time: each launch is replaced by its tangent kernel."""

from __future__ import annotations

import weakref
from contextlib import AbstractContextManager, nullcontext

from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import Array
from undertow.kernels.extend import Buffer, BufferId, Collective, Launch

from .context import Differentiation
from .shadows import shadow_of


class ForwardMode(Differentiation):
    """The recorder for forward mode. It is also the shadow memory that holds the tangents.

    A tangent lives only as long as its buffer does.
    """

    def __init__(self) -> None:
        super().__init__()
        self._tangents: weakref.WeakKeyDictionary[BufferId, Buffer] = weakref.WeakKeyDictionary()

    def __getitem__(self, tag: BufferId) -> Buffer:
        if tag not in self._tangents:
            self._tangents[tag] = Buffer.zeros_like(tag)
        return self._tangents[tag]

    def execute(
        self, launch: Launch, derivative: Derivative | None, activated: list[Buffer]
    ) -> None:
        """Run the tangent kernel in place of the launch, if it has one."""
        if derivative is None:
            launch.run()
            return
        plan, buffers, offsets = derivative.tangent, launch.buffers, launch.offsets
        sources = [
            self[buffers[n].tag] if is_shadow else buffers[n] for n, is_shadow in plan.origins
        ]
        watching = nullcontext() if self.watcher is None else self._watching(launch, derivative)
        with watching:
            plan.run(sources, [offsets[n] for n, _ in plan.origins], launch.scalars, launch.arch)

    def execute_collective(self, collective: Collective, array: Array, is_active: bool) -> None:
        """Run a collective operation on an array and, as it is linear, on its tangent."""
        collective.run(array)
        if is_active:
            collective.run(shadow_of(array, self))

    def _watching(self, launch: Launch, derivative: Derivative) -> AbstractContextManager[None]:
        assert self.watcher is not None
        plan = launch.plan
        outputs = {
            f"the tangent of `{plan.operands[n].name}`": shadow_of(launch.operand(n), self)
            for n in derivative.outputs
        }
        return self.watcher.site(launch, self.step).watching("forward", outputs)
