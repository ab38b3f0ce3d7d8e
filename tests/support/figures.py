"""Read back what a matplotlib figure shows."""

import itertools

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.transforms import Affine2D, Bbox


def title(ax):
    """The title of some axes, on one line."""
    return " ".join(ax.get_title("left").split())


def notes(ax):
    """The small print under the title of some axes, on one line."""
    return " ".join(word for text in ax.texts for word in text.get_text().split())


def mesh(ax):
    """The x edges, the y edges and the values, NaN where blank, of the first mesh on some axes."""
    drawn = ax.collections[0]
    corners = np.asarray(drawn.get_coordinates())
    return corners[0, :, 0], corners[:, 0, 1], drawn.get_array().filled(np.nan)


def bar_of(figure):
    """The figure's colour bar."""
    (bar,) = {c.colorbar for ax in figure.axes for c in ax.collections if c.colorbar}
    return bar


def bar_label(figure):
    bar = bar_of(figure).ax
    return " ".join((bar.get_xlabel() or bar.get_ylabel()).split())


def legend_of(figure):
    (legend,) = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    return [" ".join(text.get_text().split()) for text in legend.get_texts()]


class _TextRecorder(RendererAgg):
    """A renderer that keeps each line of text that it draws, with its box and its size."""

    def draw_text(self, gc, x, y, s, prop, angle, ismath=False, mtext=None):
        if s.strip():
            width, height, descent = self.get_text_width_height_descent(s, prop, ismath)
            box = Bbox([[0, -descent], [width, height - descent]])
            place = Affine2D().rotate_deg(angle).translate(x, self.height - y)
            self.lines.append((s, box.transformed(place), prop.get_size_in_points()))


def faults(figure, smallest=6.5):
    """Describe each line of text that is cut off, overlaps another, or is too small to read."""
    canvas = FigureCanvasAgg(figure)
    renderer = _TextRecorder(*canvas.get_width_height(), figure.dpi)
    renderer.lines = []
    figure.draw(renderer)
    lines = [(text, Bbox([box.min, box.max]), size) for text, box, size in renderer.lines]
    page = figure.bbox.padded(1)
    found = [f"{text!r} is too small" for text, _, size in lines if size < smallest]
    found += [
        f"{text!r} is cut off"
        for text, box, _ in lines
        if not (page.contains(*box.min) and page.contains(*box.max))
    ]
    for (one, box, _), (other, next_box, _) in itertools.combinations(lines, 2):
        if box.padded(-1).overlaps(next_box):
            found.append(f"{one!r} overlaps {other!r}")
    return found
