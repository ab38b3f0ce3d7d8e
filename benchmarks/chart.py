"""One chart: every ratio that has a target, in a panel for each direction of target."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .report import Row, figure, hardware

MET, MISSED = "#2a7ab0", "#e08a3c"
TARGET = {"marker": "|", "markersize": 11, "markeredgewidth": 2, "color": "black", "linestyle": ""}


def draw_panel(axes: Axes, title: str, rows: Sequence[Row]) -> None:
    places = range(len(rows))
    ratios = [row.ratio for row in rows]
    bounds = [row.target.bound for row in rows if row.target]
    axes.barh(places, ratios, height=0.6, color=[MET if row.met else MISSED for row in rows])
    axes.plot(bounds, places, **TARGET)
    values = axes.secondary_yaxis("right")
    values.set_yticks(places, [figure(ratio) for ratio in ratios], size=9)
    values.tick_params(length=0)
    values.spines["right"].set_visible(False)
    axes.set_yticks(places, [row.measure for row in rows], size=9)
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, 1.02 * max(ratios + bounds)), xticks=[])
    axes.set_title(title, loc="left", size=10, weight="bold")
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(rows: Sequence[Row], path: Path) -> None:
    """Draws nothing if no row has a target."""
    floors = [row for row in rows if row.target and row.target.is_floor]
    ceilings = [row for row in rows if row.target and not row.target.is_floor]
    floors.sort(key=lambda row: row.measure.partition(": ")[2], reverse=True)  # like with like
    groups = {"Speed: longer is better": floors, "Cost: shorter is better": ceilings}
    panels = {title: group for title, group in groups.items() if group}
    if not panels:
        return

    heights = [len(group) for group in panels.values()]
    chart = Figure((9, 1.5 + 0.23 * sum(heights)), layout="constrained")
    column = chart.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, group) in zip(column, panels.items(), strict=True):
        draw_panel(axes, title, group)
    key = Patch(color=MET), Patch(color=MISSED), Line2D([], [], **TARGET)
    chart.legend(
        key, ("met", "missed", "target"), loc="outside lower right", ncols=3, frameon=False
    )
    chart.suptitle(f"Undertow's ratios on {hardware()}", size=11)
    chart.savefig(path, dpi=130)
