"""Colour scales, units and axes that every figure shares."""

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
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LAND = "0.72"
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_OUTLIER_RATIO = 12  # of the strongest values to the usual ones, beyond which the scale is log


def new_figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=200, layout="constrained")


def literal(text: Any) -> str:
    """The text as matplotlib has to be given it, if dollar signs are not to start mathematics."""
    return str(text).replace("$", r"\$")


def typeset(units: str) -> str:
    units = units.replace(SVERDRUP, "Sv").replace("degC", "°C")
    units = re.sub(r"^1e(\d+) ", lambda match: f"10{match[1].translate(_RAISED)} ", units)
    units = re.sub(r"(?<=[A-Za-z])-?\d+", lambda match: match[0].translate(_RAISED), units)
    return "" if units == "1" else units


def label_of(field: xr.DataArray) -> str:
    return literal(field.attrs.get("label") or typeset(field.attrs.get("units", "")))


def per(numerator: str, denominator: str) -> str:
    top, bottom = typeset(numerator), typeset(denominator)
    bottom = f"per ({bottom})" if " " in bottom else f"per {bottom}" if bottom else ""
    return f"{top} {bottom}".strip()


def is_gradient(field: xr.DataArray) -> bool:
    return str(field.name).startswith(("dJ_d", "adjoint_"))


def colours(values: Any, *, may_be_log: bool) -> tuple[dict[str, Any], list[float] | None]:
    """A scale that is symmetric about zero, and its ticks; for a field of one sign, a plain one.

    Adjoint fields peak sharply beside the objective, which a linear scale would show alone.
    """
    import cmocean
    from matplotlib.colors import AsinhNorm, Normalize

    values = np.asarray(values)[np.isfinite(values)]
    if not may_be_log and values.size and values.min() >= 0 and values.any():
        return {"cmap": cmocean.cm.thermal, "norm": Normalize(values.min(), values.max())}, None
    usual, strongest = np.percentile(np.abs(values), [75, 99.8]) if values.size else (0, 0)
    strongest = strongest or np.abs(values).max(initial=0) or 1
    if not may_be_log or strongest <= _OUTLIER_RATIO * usual:
        return {"cmap": cmocean.cm.balance, "norm": Normalize(-strongest, strongest)}, None
    width = max(usual, strongest / 300)
    powers = np.arange(math.ceil(math.log10(width / 1.5)), math.floor(math.log10(strongest)) + 1)
    scale = {"cmap": cmocean.cm.balance, "norm": AsinhNorm(width, -strongest, strongest)}
    return scale, [*-(10.0 ** powers[::-1]), 0, *10.0**powers]


def title_of(field: xr.DataArray) -> str:
    title = str(field.attrs.get("long_name", field.name or ""))
    return title[:1].upper() + title[1:]


def add_bar(figure: Figure, mesh: Any, field: xr.DataArray, ticks: Any, **place: Any) -> None:
    figure.colorbar(
        mesh, label=label_of(field), extend="both", ticks=ticks, format="{x:g}", **place
    )


def set_heading(figure: Figure, title: str) -> None:
    lines = textwrap.fill(title, int(9 * figure.get_figwidth()))
    figure.suptitle(literal(lines), fontsize=12, fontweight="bold")


def add_legend(axes: Axes, lines: Sequence[tuple[Any, Any]], size: float = 7) -> None:
    """Of lines and their names. matplotlib would leave out a name that starts with `_`."""
    legend = axes.legend(
        [line for line, _ in lines], ["-"] * len(lines), fontsize=size, frameon=False
    )
    for text, (_, name) in zip(legend.get_texts(), lines, strict=True):
        text.set_text(literal(name))


def set_titles(axes: Axes, title: str, subtitle: str = "") -> None:
    inches = axes.figure.bbox.width / axes.figure.dpi
    lines = literal(textwrap.fill(title, int(9 * inches) - 6))
    axes.set_title(lines + "\n" * bool(subtitle), loc="left", fontsize=12, fontweight="bold")
    subtitle = textwrap.shorten(subtitle, int(15 * inches) - 12, placeholder=" ...")
    axes.text(0, 1.02, literal(subtitle), transform=axes.transAxes, fontsize=8.5, va="bottom")


def label_axis(axis: Any, name: str, span: float) -> None:
    """For a dimension of a grid, such as `lat_v` or `x`."""
    from matplotlib.ticker import MaxNLocator, MultipleLocator

    def degrees(value: float, _: Any) -> str:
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
