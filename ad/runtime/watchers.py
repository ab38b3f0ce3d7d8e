"""The hook through which a debugging tool, such as `debug_nans`, checks every launch."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from undertow.ad.transforms.batches import BatchDerivative
from undertow.kernels import Array
from undertow.kernels.extend import Launch, Recorder

from .shadows import ShadowMemory


class LaunchSite(Protocol):
    """A watcher's note of where and when a launch was made. It must be hashable."""

    def watching(self, sweep: str, outputs: Mapping[str, Array]) -> AbstractContextManager[None]:
        """Return a context that checks what the code inside it writes to `outputs`.

        `sweep` is "forward" or "backward". It and the keys of `outputs` are for messages.
        """


class Watcher(Recorder):
    """A recorder that checks the outputs of each launch.

    Only one recorder is current at a time. So a differentiation that starts inside a watcher
    calls it for each launch, and for each derivative of one.
    """

    step: int | None = None  # the iteration of the `steps` loop that is running

    def launch(self, launch: Launch) -> None:
        """Run a launch and check its outputs."""
        with self.watching(launch, self.step):
            launch.run()

    def watching(self, launch: Launch, step: int | None) -> AbstractContextManager[None]:
        """Return a context in which to run a launch, which then checks its outputs."""
        raise NotImplementedError

    def site(self, launch: Launch, step: int | None) -> LaunchSite:
        """Return the site of a launch that is being made now, for checking its derivatives."""
        raise NotImplementedError


def watching_shadows(
    site: LaunchSite, sweep: str, run: Any, derivative: BatchDerivative, memory: ShadowMemory
) -> AbstractContextManager[None]:
    """Return a context that checks the shadows which the derivative of one launch writes.

    `run` is the launch as a `Replay` going forward, and as a `BatchEntry` going backward.
    """
    (operation,), (kernel,) = run.batch.operations, derivative.kernels
    assert kernel is not None
    is_forward, plan = sweep == "forward", operation.plan
    tags = [buffer.tag for buffer in run.buffers] if is_forward else run.tags
    shadows = {}
    for n in kernel.outputs if is_forward else kernel.active:
        m = run.batch.positions[operation.slots[n]]
        name = f"the {'tangent' if is_forward else 'gradient'} of `{plan.operands[n].name}`"
        offset = run.origins[m] + operation.offsets[n]
        shadows[name] = Array(operation.arch, memory[tags[m]], offset, plan.layouts[n])
    return site.watching(sweep, shadows)
