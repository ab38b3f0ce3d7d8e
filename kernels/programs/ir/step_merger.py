"""Running many steps of a time loop in one call, when no derivative is being taken."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from typing import Any

from undertow.kernels.memory.monitor import MONITOR
from undertow.kernels.runtime.recorder import Recorder

from .batch import Replay
from .queue import MAX_MERGED_BYTES, Queue

_LONGEST_PAUSE = 64  # steps


class _UninterruptedQueue(Queue):
    """A queue that puts off Ctrl-C while it runs, since the loop has counted its steps as taken."""

    def flush(self) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        if self.is_empty or not (is_main and callable(handler := signal.getsignal(signal.SIGINT))):
            return super().flush()
        # The first Ctrl-C only puts the usual handler back, so that a second one acts at once.
        signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, handler))
        try:
            super().flush()
        finally:
            if signal.signal(signal.SIGINT, handler) is handler:
                signal.raise_signal(signal.SIGINT)


class StepMerger(Recorder):
    """A recorder that queues the programs of each step that it is given.

    Whatever uses their memory runs them first, so the code between the steps need not know of it.
    Call `flush` when the loop ends.
    """

    def __init__(self) -> None:
        self._queue = _UninterruptedQueue(lambda replay, _: replay.run())
        self._was_empty = False  # at the start of the last step
        self._pause = self._left = 0  # the steps that are not queued, and those still to come

    def step(self, function: Callable[..., None], *args: Any) -> None:
        """Call the function that takes one step. Under another recorder, it is only called."""
        if MONITOR.get() or self._is_paused():
            return function(*args)
        self._queue.end_step()
        self._was_empty, token = self._queue.is_empty, MONITOR.set(self)
        try:
            function(*args)
        finally:
            MONITOR.reset(token)

    def _is_paused(self) -> bool:
        """Pause for longer and longer while the steps cannot wait, or their results are used."""
        if self._left:
            self._left -= 1
        elif not self._queue.is_empty:
            self._pause = 0
        elif self._was_empty:
            self._pause = self._left = min(2 * self._pause + 1, _LONGEST_PAUSE)
            self._was_empty = False
        return bool(self._left)

    def replay(self, replay: Replay) -> None:
        """Queue a program's batch if it can wait, or else run it."""
        if not self._queue.repeat(key := replay.key, replay.numbers):
            self._queue.check(key, self._add_or_run, replay)

    def _add_or_run(self, replay: Replay) -> None:
        is_small = replay.batch.written_bytes <= MAX_MERGED_BYTES
        if is_small and replay.batch.can_wait and not any(b.borrowed for b in replay.buffers):
            self._queue.add(replay, None)
        else:
            replay.run()

    def flush(self) -> None:
        """Run the steps that are waiting."""
        self._queue.flush()
