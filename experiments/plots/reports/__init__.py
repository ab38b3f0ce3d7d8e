"""The standard figures of each kind of result, and the page that holds them, for the command line.

`sensitivities`, `tunings`, `singular_vectors` and `outputs` each list the `picture`s of one kind.
`focus` chooses their views, `tables` puts a result into words, and `page` writes HTML.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from undertow.experiments.plots.curves import gradient_check
from undertow.model.io.conventions import DATED_VERSION, in_seconds

from .outputs import output_pictures
from .picture import FORMATS, Picture
from .sensitivities import sensitivity_pictures
from .singular_vectors import singular_vector_pictures
from .tunings import tuning_pictures

if TYPE_CHECKING:
    import xarray as xr

__all__ = ["FORMATS", "Picture", "pictures"]


def _check_pictures(result: xr.Dataset) -> Iterable[Picture]:
    return [Picture("check", "The gradient against finite differences", gradient_check, (result,))]


_KINDS: dict[str, Callable[[xr.Dataset], Iterable[Picture]]] = {
    "undertow_format_version": sensitivity_pictures,
    "undertow_check_version": _check_pictures,
    "undertow_tuning_version": tuning_pictures,
    "undertow_singular_vectors_version": singular_vector_pictures,
    "undertow_output_version": output_pictures,
}


def pictures(result: xr.Dataset, file_format: str = "png") -> dict[str, Picture]:
    """Return a result's standard pictures by file name. Animations are always GIFs.

    The result is from `sensitivity`, `check`, `tune`, `singular_vectors` or a `NetCDFWriter`, and
    its version attribute says which. Nothing is drawn until a picture is called with a path.
    """
    for version_attribute, listing in _KINDS.items():
        if version_attribute in result.attrs:
            if result.attrs[version_attribute] > DATED_VERSION:
                raise ValueError("this result is from a newer Undertow")
            return {each.file_name(file_format): each for each in listing(in_seconds(result))}
    raise ValueError("this is not a result of Undertow that has pictures")
