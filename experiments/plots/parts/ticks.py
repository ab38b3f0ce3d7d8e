"""Place ticks at round degrees or distances, as closely as the labels allow.

This module imports matplotlib, so import it only when drawing.
"""

from __future__ import annotations

from typing import Any, cast

from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import Locator, MaxNLocator, MultipleLocator

_DEGREE_STEPS = 10, 20, 30, 40, 60, 90, 120


def round_ticks(span: float, count: float, *, in_degrees: bool = True) -> Locator:
    """Return a locator of round numbers, with at most `count` intervals in `span`."""
    if not in_degrees or span / count <= 5:
        return MaxNLocator(int(count), steps=[1, 2, 5, 10])
    return MultipleLocator(next((step for step in _DEGREE_STEPS if step * count >= span), 180))


class FittedTicks(Locator):
    """Round ticks that suit an axis's length, limits and font at the time that it is drawn."""

    def __init__(self, *, in_degrees: bool) -> None:
        self._in_degrees = in_degrees

    def __call__(self) -> Any:
        """Return the places of the ticks."""
        axis = cast(Axis, self.axis)
        low, high = sorted(axis.get_view_interval())
        space = axis.get_tick_space()  # which allows for shorter labels than "120°W"
        count = min(max(0.8 * space, 2) if isinstance(axis, XAxis) else max(space, 3), 6.5)
        return round_ticks(high - low, count, in_degrees=self._in_degrees).tick_values(low, high)
