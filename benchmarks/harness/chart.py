"""Draw every ratio in one chart, with a panel for speeds and a panel for costs."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .report import Row, figure, hardware

COLOUR = "#2a7ab0"


def draw_panel(axes: Axes, title: str, rows: Sequence[Row]) -> None:
    """Draw a horizontal bar for the ratio of each row, and a line at a ratio of 1."""
    places = range(len(rows))
    ratios = [row.ratio for row in rows]
    axes.barh(places, ratios, height=0.6, color=COLOUR)
    axes.axvline(1, color="black", linewidth=0.8)
    values = axes.secondary_yaxis("right")
    values.set_yticks(places, [figure(ratio) for ratio in ratios], size=9)
    values.tick_params(length=0)
    values.spines["right"].set_visible(False)
    axes.set_yticks(places, [row.measure for row in rows], size=9)
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, 1.02 * max(1, *ratios)), xticks=[1])
    axes.set_title(title, loc="left", size=10, weight="bold")
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(rows: Sequence[Row], path: Path) -> None:
    """Write the chart to `path`, unless no row has a ratio."""
    rows = [row for row in rows if row.ratio is not None]
    speeds = [row for row in rows if row.higher_is_better]
    costs = [row for row in rows if not row.higher_is_better]
    speeds.sort(key=lambda row: row.measure.partition(": ")[2], reverse=True)  # group by kind
    groups = {"Speed: longer is better": speeds, "Cost: shorter is better": costs}
    panels = {title: group for title, group in groups.items() if group}
    if not panels:
        return

    heights = [len(group) for group in panels.values()]
    chart = Figure((9, 1.5 + 0.23 * sum(heights)), layout="constrained")
    column = chart.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, group) in zip(column, panels.items(), strict=True):
        draw_panel(axes, title, group)
    chart.suptitle(f"Undertow's ratios on {hardware()}", size=11)
    chart.savefig(path, dpi=130)
