"""Finding by trial whether a command list gains from threads, which never change its results.

That cannot be known ahead. Passing data between two cores costs ten times as much on some machines
as on others, and other processes may be using the cores.
"""

from __future__ import annotations

import math

_RUNS_IN_A_TRIAL = 3  # the first mostly moves the data between the cores' caches
_FIRST_PAUSE, _LONGEST_PAUSE = 32, 1024  # the runs between trials
# The seconds a command, with threads and without, beyond which threads are sure to gain. A trial
# would only be misled by a moment in which the other cores are busy.
_SURE_TO_GAIN = {True: 300e-6, False: 12e-6}
_MARGIN = 1.05  # what threads must gain to be worth the other cores


class Trials:
    """The choice between threads and none for one command list of some length."""

    def __init__(self, commands: int) -> None:
        self.uses_threads = True
        self._commands = commands
        self._times: dict[bool, float] = {}
        self._left: float = _RUNS_IN_A_TRIAL
        self._pause = _FIRST_PAUSE

    def record(self, seconds: float) -> None:
        """Note the time of a run, and choose for the next."""
        times, choice = self._times, self.uses_threads
        self._left -= 1
        if self._left < _RUNS_IN_A_TRIAL:
            times[choice] = min(seconds, times.get(choice, math.inf))
        if self._left > 0:
            return
        if times[choice] > self._commands * _SURE_TO_GAIN[choice]:
            self.uses_threads, self._left = True, math.inf
        elif len(times) == 1:
            self.uses_threads, self._left = not choice, _RUNS_IN_A_TRIAL
        else:
            self.uses_threads = _MARGIN * times[True] < times[False]
            self._times, self._left = {}, self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
