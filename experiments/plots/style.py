"""Every figure shares these colour scales, unit labels, titles and axis formats."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.experiments.core.units import SVERDRUP

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.collections import QuadMesh
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

LAND_COLOUR = "0.72"  # a light grey
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# A scale turns logarithmic if its peak is more than this many times the typical magnitude.
_OUTLIER_RATIO = 12


def new_figure(width: float, height: float) -> Figure:
    """Return an empty figure of this size in inches. It does not use pyplot or need a display."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=200, layout="constrained")


def escape_math(text: object) -> str:
    """Escape dollar signs, which matplotlib would take as the start of mathematics."""
    return str(text).replace("$", r"\$")


def format_units(units: str) -> str:
    """Format CF units for display, so that "m s-1" becomes "m s⁻¹" and "1" becomes empty."""
    units = units.replace(SVERDRUP, "Sv").replace("degC", "°C")
    units = re.sub(r"^1e(\d+) ", lambda match: f"10{match[1].translate(_SUPERSCRIPTS)} ", units)
    units = re.sub(r"(?<=[A-Za-z])-?\d+", lambda match: match[0].translate(_SUPERSCRIPTS), units)
    return "" if units == "1" else units


def units_label(field: xr.DataArray) -> str:
    """Return the field's `label` attribute, or else its formatted units."""
    return escape_math(field.attrs.get("label") or format_units(field.attrs.get("units", "")))


def format_units_ratio(numerator: str, denominator: str) -> str:
    """Format the units of a derivative, such as "Sv per (N m⁻²)"."""
    top, bottom = format_units(numerator), format_units(denominator)
    bottom = f"per ({bottom})" if " " in bottom else f"per {bottom}" if bottom else ""
    return f"{top} {bottom}".strip()


def is_gradient(field: xr.DataArray) -> bool:
    """Return whether the field's name marks it as a gradient or an adjoint field."""
    return str(field.name).startswith(("dJ_d", "adjoint_"))


def colour_scale(
    values: ArrayLike, *, allow_log: bool
) -> tuple[dict[str, Any], list[float] | None]:
    """Return the `cmap` and `norm` keywords for some values, and colour bar ticks if needed.

    The scale is symmetric about zero, and saturates at the 99.8th percentile of the magnitudes.
    Without `allow_log`, values that are nowhere negative get a sequential scale instead.

    Adjoint fields peak sharply beside the objective, and a linear scale would show only that peak.
    With `allow_log`, such a field gets a scale that is linear near zero and logarithmic beyond.
    """
    import cmocean
    from matplotlib.colors import AsinhNorm, Normalize

    values = np.asarray(values)[np.isfinite(values)]
    if not allow_log and values.size and values.min() >= 0 and values.any():
        return {"cmap": cmocean.cm.thermal, "norm": Normalize(values.min(), values.max())}, None
    typical, peak = np.percentile(np.abs(values), [75, 99.8]) if values.size else (0, 0)
    peak = peak or np.abs(values).max(initial=0) or 1
    if not allow_log or peak <= _OUTLIER_RATIO * typical:
        return {"cmap": cmocean.cm.balance, "norm": Normalize(-peak, peak)}, None
    linear_width = max(typical, peak / 300)
    powers = np.arange(math.ceil(math.log10(linear_width / 1.5)), math.floor(math.log10(peak)) + 1)
    scale = {"cmap": cmocean.cm.balance, "norm": AsinhNorm(linear_width, -peak, peak)}
    return scale, [*-(10.0 ** powers[::-1]), 0, *10.0**powers]


def field_title(field: xr.DataArray) -> str:
    """Return the field's `long_name`, or else its name, with a capital first letter."""
    title = str(field.attrs.get("long_name", field.name or ""))
    return title[:1].upper() + title[1:]


def add_colorbar(
    figure: Figure, mesh: QuadMesh, field: xr.DataArray, ticks: list[float] | None, **placement: Any
) -> None:
    """Add a colour bar with the field's units. `placement` is passed to `Figure.colorbar`."""
    figure.colorbar(
        mesh, label=units_label(field), extend="both", ticks=ticks, format="{x:g}", **placement
    )


def set_heading(figure: Figure, title: str) -> None:
    """Set the title of a whole figure, wrapped to its width."""
    lines = textwrap.fill(title, int(9 * figure.get_figwidth()))
    figure.suptitle(escape_math(lines), fontsize=12, fontweight="bold")


def add_legend(axes: Axes, lines: Sequence[tuple[Artist, object]], size: float = 7) -> None:
    """Add a legend from pairs of a line and its name.

    The names are set afterwards, because matplotlib would leave out one that starts with `_`.
    """
    legend = axes.legend(
        [line for line, _ in lines], ["-"] * len(lines), fontsize=size, frameon=False
    )
    for text, (_, name) in zip(legend.get_texts(), lines, strict=True):
        text.set_text(escape_math(name))


def set_titles(axes: Axes, title: str, subtitle: str = "") -> None:
    """Set a bold title and a smaller subtitle above the axes, fitted to the figure's width."""
    inches = axes.figure.bbox.width / axes.figure.dpi
    lines = escape_math(textwrap.fill(title, int(9 * inches) - 6))
    axes.set_title(lines + "\n" * bool(subtitle), loc="left", fontsize=12, fontweight="bold")
    subtitle = textwrap.shorten(subtitle, int(15 * inches) - 12, placeholder=" ...")
    axes.text(0, 1.02, escape_math(subtitle), transform=axes.transAxes, fontsize=8.5, va="bottom")


def label_axis(axis: Axis, name: str, span: float) -> None:
    """Format the ticks for a grid dimension such as `lat_v` or `x`, in degrees or kilometres.

    `span` is the range of the coordinate.
    """
    from matplotlib.ticker import MaxNLocator, MultipleLocator

    def degrees(value: float, _: object) -> str:
        value, sides = ((value + 180) % 360 - 180, "EW") if name[:3] == "lon" else (value, "NS")
        return f"{abs(value):g}°{'' if value in (0, -180) else sides[bool(value < 0)]}"

    axis.set_tick_params(labelsize=9)
    if name[:3] in ("lat", "lon"):
        wide = MultipleLocator(60 if name[:3] == "lon" else 30)
        axis.set_major_locator(wide if span > 120 else MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(degrees)
    else:
        axis.set_label_text(f"{name[0]} (km)")
        axis.set_major_formatter(lambda metres, _: f"{metres / 1e3:g}")
