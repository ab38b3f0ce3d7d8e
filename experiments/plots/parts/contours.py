"""Draw the contours of a second field over a map or a section."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.types import Floats

from .captions import name_of
from .units import format_number, scaled_units, units_of

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes


class Contours:
    """Evenly spaced contours of a field, the same in every panel, and a `note` that names them.

    `values` are all those in view. `options` go to `Axes.contour`, but `label` replaces the note.
    """

    def __init__(
        self, field: xr.DataArray, values: Sequence[Floats], options: Mapping[str, Any] | None
    ) -> None:
        from matplotlib.ticker import MaxNLocator

        self._options = dict(options or {})
        finite = np.concatenate([each[np.isfinite(each)] for each in values])
        levels = self._options.pop("levels", 10)
        if not np.ndim(levels):
            locator = MaxNLocator(levels, steps=[1, 2, 5, 10])
            is_flat = not finite.size or finite.min() == finite.max()
            levels = [] if is_flat else locator.tick_values(finite.min(), finite.max())
        self._levels = np.sort(levels)
        self.note = str(self._options.pop("label", self._describe(field, finite)))

    def _describe(self, field: xr.DataArray, values: Floats) -> str:
        if not self._levels.size:
            return ""
        steps, units = np.diff(self._levels), units_of(field)
        if steps.size and np.allclose(steps, steps[0], atol=0):
            is_pressure = scaled_units(field, np.abs(self._levels).max())[1] == "hPa"
            step, units = (steps[0] / 100, "hPa") if is_pressure else (steps[0], units)
            where = f"every {format_number(step)}"
        else:
            where = f"at {', '.join(map(format_number, self._levels))}"
        is_dashed = ((values.min(initial=0) < self._levels) & (self._levels < 0)).any()
        dashes = ", dashed below 0" if is_dashed and "linestyles" not in self._options else ""
        return " ".join(filter(None, ["Contours:", name_of(field), where, units])) + dashes

    def draw(self, ax: Axes, x: Floats, y: Floats, values: Floats, **options: Any) -> None:
        """Draw the contours of values on `(y, x)`, with more `options` for `Axes.contour`."""
        from matplotlib.patheffects import withStroke

        if self._levels.size and min(values.shape) > 1 and np.isfinite(values).any():
            style: dict[str, Any] = {"linewidths": 0.4, "negative_linestyles": "dashed"}
            style |= {} if "cmap" in self._options else {"colors": "0.1"}
            lines = ax.contour(x, y, values, self._levels, **style | options | self._options)
            # A pale edge keeps the lines visible over dark colours.
            width = float(np.max(lines.get_linewidth())) + 0.5
            lines.set_path_effects([withStroke(linewidth=width, foreground=(1, 1, 1, 0.45))])
