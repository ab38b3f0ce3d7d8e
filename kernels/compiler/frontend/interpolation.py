"""`np.interp`, written in the kernel language, so that it is traced and differentiated as usual."""

from __future__ import annotations

import math
from typing import Any


def interp(
    x: float,
    xp: Any,
    fp: Any,
    left: float | None = None,
    right: float | None = None,
    period: None = None,
) -> Any:
    """Interpolate linearly in a table whose points `xp` increase, as `np.interp` does.

    At a point of the table, the derivative is the slope that follows it, or the last slope.
    """
    assert period is None, "`np.interp` takes no period in a kernel; pass `x % period`"
    assert len(xp) == len(fp) > 0, "the tables of `np.interp` must have one length, and not 0"
    last = len(xp) - 1
    assert not xp[0] > xp[last], "the points `xp` of `np.interp` must increase; reverse the tables"
    low, high = 0, last
    while high - low > 1:
        middle = (low + high) // 2
        if xp[_clip(middle, last)] <= x:
            low = middle
        else:
            high = middle
    low, high = _clip(low, last), _clip(high, last)
    if x < xp[0]:
        return float(fp[0] if left is None else left)
    if x > xp[last]:
        return float(fp[last] if right is None else right)
    slope = (fp[high] - fp[low]) / (xp[high] - xp[low]) if xp[high] != xp[low] else 0.0
    nearest = high if x == xp[high] else low  # so that the last point gives its value exactly
    if x == xp[nearest] and not math.isfinite(slope):  # its neighbour is missing
        return float(fp[nearest])
    return slope * (x - xp[nearest]) + fp[nearest]


def _clip(position: int, last: int) -> int:
    """Change nothing, but let the compiler prove that an index is in bounds."""
    return max(0, min(position, last))
