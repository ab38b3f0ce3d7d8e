"""Streams, which run their work as late as CUDA allows, so that a missing wait changes results."""

from collections import deque

_LONGEST_QUEUE = 1024


class Stream:
    def __init__(self, device, is_blocking=True):
        self.device, self.is_blocking = device, is_blocking
        self.captured = None  # the work so far, during a capture
        self._queue, self._done = deque(), 0
        self._queued = 0

    @property
    def is_busy(self):
        return bool(self._queue)

    def position(self):
        """The point after all the work so far, which is what an event records."""
        return self, self._queued

    def add(self, work, after=()):
        """Queue a function, to be called once some positions have been reached."""
        self._queue.append((work, after))
        self._queued += 1

    def limit_backlog(self):
        self.run_until(self._queued - _LONGEST_QUEUE)

    def run_until(self, count):
        while self._done < count:
            work, after = self._queue[0]
            for stream, theirs in after:
                stream.run_until(theirs)
            work()
            self._queue.popleft()
            self._done += 1
