"""Forward mode at run time: each batch is replaced by one that also computes tangents."""

from __future__ import annotations

import weakref
from contextlib import nullcontext
from typing import Any

from undertow.ad.transforms.batches import BatchDerivative
from undertow.kernels import Array
from undertow.kernels.extend import ActiveFlags, Buffer, BufferId, Replay

from .context import Differentiation
from .shadows import add_to_shadow
from .watchers import LaunchSite, watching_shadows


class ForwardMode(Differentiation):
    """The recorder for forward mode. It is also the shadow memory that holds the tangents.

    Inside another differentiation, it hands its batches on to that one, which sees ordinary
    launches on twice as many arrays. That gives a second derivative.
    """

    def __init__(self) -> None:
        super().__init__()
        # A tape keeps tags, so it is the buffers themselves that keep their tangents alive.
        self._alive: weakref.WeakKeyDictionary[Buffer, Buffer] = weakref.WeakKeyDictionary()
        self._by_tag: weakref.WeakValueDictionary[BufferId, Buffer] = weakref.WeakValueDictionary()

    def __getitem__(self, tag: BufferId) -> Buffer:
        """Return a buffer's tangent, which is new memory full of zeros if it is not active."""
        return self._by_tag.get(tag) or Buffer.zeros_like(tag)

    def activate(self, buffer: Buffer) -> None:
        """Make a buffer active, with a tangent that lives as long as it does."""
        if not self.is_active(buffer):
            self._alive[buffer] = self._by_tag[buffer.tag] = Buffer.zeros_like(buffer.tag)
        super().activate(buffer)

    def add_tangent(self, array: Array, derivative: Any, path: str) -> None:
        """Add to an active array's tangent, in sight of any enclosing differentiation."""
        with self.outside():
            add_to_shadow(array, self, derivative, path, is_recorded=self.parent is not None)

    def execute(self, replay: Replay, activity: ActiveFlags, site: LaunchSite | None) -> None:
        """Run the tangent of a batch in its place, if it has one."""
        batch, buffers, origins, numbers = replay
        watch = None
        if derivative := BatchDerivative.of(batch, activity):
            watch = site and watching_shadows(site, "forward", replay, derivative, self)
            batch, used = derivative.tangent
            buffers = [*buffers, *[self._by_tag[buffers[n].tag] for n in used]]
            replay = Replay(batch, buffers, (*origins, *[origins[n] for n in used]), numbers)
        with watch or nullcontext():
            self.parent.replay(replay) if self.parent else replay.run()
