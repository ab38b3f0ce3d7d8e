"""Make figures one column wide, or adopt the caller's axes, and put text on them."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: One `Axes`, or a sequence or an array of them.
AxesLike: TypeAlias = Any

COLUMN_WIDTH = 9 / 2.54  # of a journal, in inches
LAND_COLOUR, NO_DATA_COLOUR = "0.62", "0.8"
GUIDE_STYLE: dict[str, Any] = {"color": "0.35", "linestyle": "--", "linewidth": 0.7}
_TICK_STYLE: dict[str, Any] = {"labelsize": 7, "width": 0.5, "pad": 2}
_STYLE: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 8,
    "axes.titlepad": 3,
    "axes.labelsize": 7,
    "axes.labelpad": 2.5,
    "axes.linewidth": 0.5,
    "figure.titlesize": 8,
    "legend.fontsize": 7,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
}
_LINE_HEIGHT = 0.135  # of a title, in inches
_MAX_LINES = 4


class Canvas:
    """The axes that one plot draws on, and their figure, which `is_new` unless they were given."""

    def __init__(self, axes: Sequence[Axes], *, is_new: bool) -> None:
        self.axes, self.is_new = list(axes), is_new
        self.figure: Figure = self.axes[0].figure.figure
        # Measured now, before a colour bar or a fixed aspect narrows them.
        self._widths = {
            ax: ax.get_position(original=True).width * ax.figure.bbox.width / self.figure.dpi
            for ax in self.axes
        }
        self._title_lines: dict[int, int] = {}

    def set_height(self, inches: float) -> None:
        """Set the height of a new figure, not counting its titles."""
        if self.is_new:
            self.figure.set_figheight(inches + _LINE_HEIGHT * sum(self._title_lines.values()))

    def grow(self, inches: float) -> None:
        """Make a new figure taller."""
        if self.is_new:
            self.figure.set_figheight(self.figure.get_figheight() + inches)

    def _make_room(self, row: int, lines: int) -> None:
        if self.is_new and (more := lines - self._title_lines.get(row, 0)) > 0:
            self._title_lines[row] = lines
            self.grow(_LINE_HEIGHT * more)

    def set_titles(self, ax: Axes, title: str, *notes: str, is_small: bool = False) -> None:
        """Put a title over `ax` and smaller notes under it, all wrapped to its width."""
        from matplotlib import rcParams

        width = self._widths[ax] * (1.07 if self.is_new else 1)
        size = rcParams["font.size" if is_small else "axes.titlesize"]
        lines = wrap(title, width, size)
        small = [line for note in notes for line in wrap(note, width, rcParams["font.size"])]
        _add_notes(ax, ax.set_title(_with_room(lines, small), loc="left", fontsize=size), small)
        cell = ax.get_subplotspec()
        self._make_room(cell.rowspan.start if cell else 0, len(lines) + len(small))

    def set_heading(self, title: str, *notes: str) -> None:
        """Put a title over a new figure of several panels. The caller's figure is left alone."""
        if self.is_new and (title or any(notes)):
            lines = wrap(title, COLUMN_WIDTH - 0.2, 8)
            small = [line for note in notes for line in wrap(note, COLUMN_WIDTH - 0.2, 7)]
            text = self.figure.suptitle(_with_room(lines, small), x=0.02, ha="left")
            _add_notes(self.axes[0], text, small)
            self._make_room(-1, len(lines) + len(small))


def _with_room(lines: Sequence[str], notes: Sequence[str]) -> str:
    """Join a title's lines, with blank ones under them so that the layout allows for the notes."""
    return escape_math("\n".join([*lines, *[" "] * len(notes)]))


def _add_notes(ax: Axes, title: Artist, notes: Sequence[str]) -> None:
    if notes:
        text = escape_math("\n".join(notes))
        note = ax.annotate(
            text, (0, 0), (0, 1.5), title, "offset points", va="bottom", color="0.25"
        )
        note.set(in_layout=False, annotation_clip=False)


@contextlib.contextmanager
def canvas(
    ax: AxesLike, height: float = 2.2, count: int = 1, columns: int = 1, **subplot: Any
) -> Iterator[Canvas]:
    """Yield at most `count` of the axes in `ax`, or else a new figure with that many.

    The caller's axes keep the caller's style. A new figure needs neither pyplot nor a display, and
    its style lasts only for the `with` block. `subplot` is passed to `Figure.add_subplot`.
    """
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    if ax is not None:
        given = np.ravel(ax).tolist()
        if not given or not all(isinstance(each, Axes) for each in given):
            raise TypeError(f"ax must be matplotlib axes, not {type(ax).__name__}")
        yield Canvas(given[:count], is_new=False)
        return
    figure = Figure(figsize=(COLUMN_WIDTH, height), dpi=300, layout="compressed")
    # Without pyplot, a notebook would not know how to show the figure.
    vars(figure)["_repr_png_"] = functools.partial(_notebook_image, figure)
    with journal_style(figure):
        cells = figure.add_gridspec(-(-count // columns), columns)
        yield Canvas([figure.add_subplot(cells[n], **subplot) for n in range(count)], is_new=True)


@contextlib.contextmanager
def journal_style(figure: Figure) -> Iterator[None]:
    """Give the sizes of a journal's column to whatever a `with` block adds to a new figure."""
    import matplotlib

    with matplotlib.rc_context(_STYLE):
        yield
    for axes in figure.axes:  # ticks are made late, when the style has gone
        axes.tick_params(length=2.5, **_TICK_STYLE)
        axes.tick_params(which="minor", length=1.5, **_TICK_STYLE)


def _notebook_image(figure: Figure) -> tuple[bytes, dict[str, int]]:
    figure.savefig(image := io.BytesIO(), format="png")
    return image.getvalue(), {"width": round(150 * figure.get_figwidth())}


def colours() -> Iterator[str]:
    """Yield colours for lines and bars, from the colour-blind palette of Okabe and Ito."""
    return itertools.cycle("#0072B2 #D55E00 #009E73 #E69F00 #CC79A7 #56B4E9 #777777".split())


def styled(options: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """Return matplotlib keywords with defaults, where a short name such as `lw` also counts."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    return defaults | normalize_kwargs(dict(options), Line2D)


def escape_math(text: object) -> str:
    """Escape dollar signs, which matplotlib would take as the start of mathematics."""
    return str(text).replace("$", r"\$")


def _width(line: str, size: float | str) -> float:
    """Return the width in inches of a line of plain text."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=size)
    return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] / 72


def wrap(text: str, inches: float, size: float | str) -> list[str]:
    """Break text into lines that fit a width in a font size, after a comma if that will do."""
    from matplotlib.font_manager import FontProperties

    def fits(lines: Sequence[str]) -> bool:
        return all(_width(line, size) <= inches for line in lines)

    if "\n" in text:
        return [line for part in text.splitlines() for line in wrap(part, inches, size)]
    if not text or fits([text]):
        return [text] if text else []
    head, comma, tail = text.rpartition(", ")
    if comma and fits(lines := [f"{head},", tail]):
        return lines
    characters = max(int(170 * inches / FontProperties(size=size).get_size_in_points()), 8)
    for count in range(characters, 7, -2):
        if fits(lines := textwrap.wrap(text, count, max_lines=_MAX_LINES, placeholder=" ...")):
            break
    return lines


def axis_label(text: str, inches: float) -> str:
    """Return plain text as the label of an axis of this length."""
    from matplotlib import rcParams

    return escape_math("\n".join(wrap(text, inches, rcParams["axes.labelsize"])))


def add_legend(
    sheet: Canvas, ax: Axes, entries: Sequence[tuple[Any, object]], *, make_room: bool = False
) -> None:
    """Add a legend from pairs of an artist and its name. A new figure has it underneath.

    On the caller's axes, `make_room` extends the vertical axis to keep the legend off the data.
    """
    from matplotlib import rcParams

    names = [axis_label(str(name), 2.6) for _, name in entries]
    # The names are set afterwards, because matplotlib would leave out one that starts with `_`.
    items = [artist for artist, _ in entries], ["-"] * len(names)
    em, (width, height) = rcParams["font.size"] / 72, np.array(ax.bbox.size) / sheet.figure.dpi
    widest = max(_width(line, 72 * em) for name in names for line in name.split("\n"))
    width = COLUMN_WIDTH - 0.1 if sheet.is_new else width
    columns = max(1, min(len(names), int(width / (widest + 3.7 * em))))
    needed = em * (0.5 + 1.55 * (-(-len(names) // columns) + "".join(names).count("\n")))
    options: dict[str, Any] = {"frameon": False, "handlelength": 1.6, "columnspacing": 1.2}
    if sheet.is_new:
        legend = sheet.figure.legend(*items, loc="outside lower center", ncols=columns, **options)
        sheet.grow(needed)
    elif make_room:
        legend = ax.legend(*items, loc="upper left", ncols=columns, **options)
        scale, share = ax.yaxis.get_transform(), min((needed + em) / height, 0.6)
        bottom, top = scale.transform(ax.get_ylim())
        ax.set_ylim(top=scale.inverted().transform([bottom + (top - bottom) / (1 - share)])[0])
    else:
        legend = ax.legend(*items, **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
