"""Choose a field's colour scale, and draw its colour bar."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.types import Floats

from .canvas import Canvas, axis_label
from .captions import name_of
from .units import format_number, in_powers_of_ten, is_gradient, scaled_units, units_of

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Colormap, Normalize
    from numpy.typing import ArrayLike

# A gradient's scale turns logarithmic if its peak is more than this many times its typical size.
_OUTLIER_RATIO = 8
_SATURATION_PERCENTILE = 99.8
_NEGLIGIBLE = 1e-3  # of the peak; such cells, as in another ocean, do not count as typical
_ANOMALY = re.compile(
    r"anomal|change|differen|increment|perturb|residual|error|bias|minus", re.IGNORECASE
)
_MAGNITUDE = re.compile(r"standard|r\.?m\.?s\b|square|absolute|reduction|speed", re.IGNORECASE)
_SIGNED = re.compile(r"velocity|wind|vorticity|streamfunction|stress|flux|height", re.IGNORECASE)
_TEMPERATURE = re.compile(r"temperature|\bSST\b|degC|°C|celsius", re.IGNORECASE)


@dataclass
class ColourScale:
    """The colours of a field, whose finite values run from `low` to `high`."""

    field: xr.DataArray
    cmap: Colormap | str
    norm: Normalize
    low: float
    high: float

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments that give a mesh these colours."""
        return {"cmap": self.cmap, "norm": self.norm}

    @property
    def saturated_ends(self) -> Any:
        """The ends of the scale that some values lie beyond, as `Figure.colorbar` names them."""
        start, end = _limits(self.norm)
        return ("neither", "min", "max", "both")[int(self.low < start) + 2 * int(self.high > end)]

    def add_bar(self, sheet: Canvas, mesh: ScalarMappable, location: str, **options: Any) -> None:
        """Add a colour bar beside the canvas's axes, pointed at each end that saturates."""
        from matplotlib.colors import AsinhNorm, Normalize
        from matplotlib.ticker import FuncFormatter, MaxNLocator

        start, end = _limits(self.norm)
        exponent, label = scaled_units(self.field, max(abs(start), abs(end)))
        ticks: Any = None
        if isinstance(self.norm, AsinhNorm):
            ticks = _decades(self.norm.linear_width, end)
            exponent = math.floor(math.log10(max(ticks))) - 1 if exponent else 0
            label = in_powers_of_ten(units_of(self.field), exponent)
            label = f"{label} (asinh\N{NO-BREAK SPACE}scale)".strip()
        elif type(self.norm) is Normalize:
            ticks = MaxNLocator(
                4 if exponent == 0 and end - start < 0.05 else 7, steps=[1, 2, 5, 10]
            )
        else:
            exponent, label = 0, units_of(self.field)
        if options.keys() & {"label", "format"}:
            exponent, label = 0, units_of(self.field)
        location = options.get("location", location)
        if "orientation" in options:
            location = "bottom" if options.pop("orientation") == "horizontal" else "right"
        is_flat = location in ("top", "bottom")
        defaults = {
            "label": axis_label(label, 3 if is_flat else 2.2),
            "extend": self.saturated_ends,
            "ticks": ticks,
            "format": FuncFormatter(lambda value, _: format_number(value / 10.0**exponent, 6)),
            "location": location,
            "aspect": 32 if is_flat else 24,
            "ax": sheet.axes if sheet.axes[1:] else sheet.axes[0],
        }
        if sheet.axes[1:] and not sheet.is_new:
            defaults["shrink"] = 0.6
        if sheet.figure.get_layout_engine():
            defaults["pad"] = 0.03
        sheet.axes[0].figure.colorbar(mesh, **defaults | options).minorticks_off()


def _limits(norm: Normalize) -> tuple[float, float]:
    return float(norm.vmin or 0), float(norm.vmax or 0)


def _decades(linear_width: float, peak: float) -> list[float]:
    """Return 0 and some round numbers that are far enough from it to be labelled."""
    powers = np.arange(math.ceil(math.log10(1.2 * linear_width)), math.floor(math.log10(peak)) + 1)
    ticks = 10.0**powers
    if powers.size < 2:
        ticks = np.outer(10.0 ** (math.floor(math.log10(peak)) + np.arange(-2, 1)), [1, 3]).ravel()
        ticks = ticks[(ticks >= 1.2 * linear_width) & (ticks <= peak)][-3:]
    return [*-ticks[::-1], 0, *ticks]


def _is_signed(field: xr.DataArray, values: Floats) -> bool:
    """Return whether a field is a departure from zero, which calls for a diverging scale."""
    words = f"{name_of(field)} {field.name} {units_of(field)}"
    low, high = values.min(), values.max()
    if low >= 0 and high > 0 and _MAGNITUDE.search(words):
        return False
    if is_gradient(field) or low == high == 0 or _ANOMALY.search(words):
        return True
    if low >= 0 or high <= 0:
        return False
    balance = min(-low, high) / max(-low, high)
    if _TEMPERATURE.search(words):
        # Water near 0 °C has both signs. A difference of two fields also has its middle near 0.
        return bool(balance > 0.25 and abs(np.median(values)) < 0.15 * max(-low, high))
    return bool(balance > 0.1 or _SIGNED.search(words))


def colour_scale(field: xr.DataArray, values: ArrayLike, options: dict[str, Any]) -> ColourScale:
    """Return the scale for some of a field's values, taking its keywords out of `options`.

    Those are `cmap`, `vmin`, `vmax`, `center`, `levels`, `norm` and `robust`, as in xarray.
    """
    import cmocean
    import matplotlib
    from matplotlib.colors import BoundaryNorm, Normalize
    from matplotlib.ticker import MaxNLocator

    cmap, vmin, vmax, center, levels, norm = (
        options.pop(key, None) for key in ("cmap", "vmin", "vmax", "center", "levels", "norm")
    )
    finite = np.asarray(values, float)[np.isfinite(values)]
    finite = finite if finite.size else np.zeros(1)
    extremes = float(finite.min()), float(finite.max())
    if options.pop("robust", False):
        finite = finite.clip(*np.percentile(finite, [2, 98]))
    if center is None:
        is_one_sided = (vmin is not None and vmin >= 0) or (vmax is not None and vmax <= 0)
        center = 0 if _is_signed(field, finite) and not is_one_sided else False
    if norm is not None:
        if not isinstance(norm, Normalize) or (vmin, vmax, levels) != (None, None, None):
            raise ValueError("norm must be a matplotlib Normalize, without vmin, vmax or levels")
        norm.autoscale_None(finite)
    elif center is False:
        low, high = finite.min() if vmin is None else vmin, finite.max() if vmax is None else vmax
        margin = (abs(low) / 10 or 1) * (vmin is vmax is None and math.isclose(low, high))
        norm = Normalize(low - margin, high + margin)
    else:
        may_stretch = is_gradient(field) and levels is None and not center
        norm = _diverging_norm(finite, center, vmin, vmax, may_stretch=may_stretch)
    start, end = _limits(norm)
    if not start < end:
        raise ValueError(f"vmin must be under vmax, but they are {start:g} and {end:g}")
    if levels is not None:
        if not np.ndim(levels):
            levels = MaxNLocator(levels, steps=[1, 2, 5, 10]).tick_values(start, end)
        norm = Normalize(min(levels), max(levels))
    if cmap is None and center is False:
        is_temperature = _TEMPERATURE.search(f"{name_of(field)} {field.name}")
        cmap = cmocean.cm.thermal if is_temperature and not is_gradient(field) else "viridis"
    elif cmap is None:
        cmap = _centred(cmocean.cm.balance, float(norm(center)))
    scale = ColourScale(field, cmap, norm, *extremes)
    if levels is not None:
        count = matplotlib.colormaps.get_cmap(cmap).N
        scale.norm = BoundaryNorm(sorted(levels), count, extend=scale.saturated_ends)
    return scale


def _diverging_norm(
    values: Floats, center: float, vmin: float | None, vmax: float | None, *, may_stretch: bool
) -> Normalize:
    """Return a scale about `center`, which is symmetric unless both its limits are given.

    Adjoint fields peak sharply beside the objective, and a linear scale would show only that peak.
    If it `may_stretch`, such a field gets a scale that is linear near 0 and logarithmic beyond.
    """
    from matplotlib.colors import AsinhNorm, Normalize

    if vmin is not None or vmax is not None:
        low = 2 * center - (vmax or 0) if vmin is None else vmin
        return Normalize(low, 2 * center - low if vmax is None else vmax)
    sizes = np.abs(values - center)
    peak = np.percentile(sizes, _SATURATION_PERCENTILE)
    if sizes.max() < 1.1 * peak or not peak:
        peak = sizes.max() or 1
    if may_stretch and sizes.any():
        typical = np.percentile(sizes[sizes > _NEGLIGIBLE * peak], 75)
        if peak > _OUTLIER_RATIO * typical:
            return AsinhNorm(max(typical, peak / 150), -peak, peak)
    return Normalize(center - peak, center + peak)


def _centred(cmap: Colormap, position: float) -> Colormap:
    """Crop a diverging colour map, so that its neutral colour is at this fraction of the scale."""
    from matplotlib.colors import ListedColormap

    if math.isclose(position, 0.5) or not math.isfinite(position):
        return cmap
    offsets = np.linspace(0, 1, 256) - position
    return ListedColormap(cmap(0.5 + offsets / (2 * np.abs(offsets).max())), cmap.name)
