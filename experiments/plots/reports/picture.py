"""A `Picture` is one standard figure or animation of a result, which is drawn when it is saved."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undertow.experiments.plots.frames import animate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = "png", "pdf", "svg"
_VECTOR_DPI = 400  # of the meshes, which a vector file holds as images


@dataclass(eq=False)
class Picture:
    """The figure `draw(*args, **options)`, with the stem of its file's name and a caption.

    One that `is_extra` is left to `undertow plot`, as animations are. With `keeps_image`, saving
    it in any format also makes its `image`, so that it is drawn only once.
    """

    stem: str
    caption: str
    draw: Callable[..., Any]
    args: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)
    is_extra: bool = False
    keeps_image: bool = False
    _image: bytes | None = None

    @property
    def is_animation(self) -> bool:
        """Whether this is a GIF."""
        return self.draw is animate

    def file_name(self, file_format: str) -> str:
        """Return the name of its file, where figures have this format."""
        return f"{self.stem}.{'gif' if self.is_animation else file_format}"

    def figure(self) -> Figure:
        """Draw the figure."""
        figure: Figure = self.draw(*self.args, **self.options)
        return figure

    def __call__(self, path: Path) -> None:
        """Draw the picture, and save it in the format of the path's suffix."""
        import matplotlib

        if self.is_animation:
            self.draw(self.args[0], path, *self.args[1:], **self.options)
        elif path.suffix == ".png":
            self.figure().savefig(path)
        else:
            figure = self.figure()
            with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
                figure.savefig(path, dpi=_VECTOR_DPI)
            if self.keeps_image:
                figure.savefig(image := io.BytesIO(), format="png")
                self._image = image.getvalue()
            return
        if self.keeps_image:
            self._image = path.read_bytes()

    def image(self) -> bytes:
        """Return the picture as a PNG or a GIF."""
        if self._image is None:
            with tempfile.TemporaryDirectory() as folder:
                self(path := Path(folder, self.file_name("png")))
                self._image = path.read_bytes()
        return self._image
