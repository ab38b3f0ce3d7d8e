"""These functions draw a horizontal field as one map, with contours or arrows over it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.types import Floats

from .parts.canvas import COLUMN_WIDTH, Canvas, canvas
from .parts.captions import name_of, title_of
from .parts.contours import Contours
from .parts.dimensions import arranged, select
from .parts.plane import OROGRAPHY_LEVELS, Plane
from .parts.projections import Projection, pole_of, projection_of
from .parts.scales import colour_scale
from .parts.units import format_number, is_gradient, readable, units_of

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDE = 0.8  # a map of a lower aspect than this has its colour bar underneath
_ARROWS_ACROSS = 26
_ARROW_STYLE: dict[str, Any] = {"pivot": "middle", "width": 0.0035, "zorder": 2.5}
_ARROW_STYLE |= {"scale_units": "width", "scale": 1.15 * _ARROWS_ACROSS}
_WEAKEST_ARROW = 0.03  # as a fraction of the strongest


def map_of(
    field: xr.DataArray,
    result: xr.Dataset | None = None,
    subtitle: str = "",
    *,
    ax: Axes | None = None,
    title: str | None = None,
    lag: float | None = None,
    depth: float | None = None,
    projection: Projection | None = None,
    extent: Sequence[float] | None = None,
    contours: xr.DataArray | None = None,
    contour_kwargs: Mapping[str, Any] | None = None,
    add_colorbar: bool = True,
    cbar_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Figure:
    """Draw a map of a horizontal field.

    Land is grey, and all else without a value is a lighter grey. A gradient's density is shown per
    10⁶ km² or km³, and per day. A gradient or another signed field gets a diverging scale, which is
    symmetric and saturates at the 99.8th percentile. If a gradient's peaks would hide the rest, the
    scale is linear near 0 and logarithmic beyond. Any other field gets a sequential scale.

    Parameters
    ----------
    field : xarray.DataArray
        A field of `(y, x)` or `(lat, lon)`, at centres or faces. The colour bar shows its `label`
        attribute, or else its `units`.
    result : xarray.Dataset, optional
        The dataset that the field came from. Its `depth` gives the coast, its `orography` is
        contoured, the region of its objective is outlined, and its `time_bounds` give the lags.
    subtitle : str, default ""
        A line of plain text under the title.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on, which may have a projection. By default, a new figure 9 cm wide.
    title : str, optional
        Plain text. By default it is the field's `long_name`, with its selected depth and time.
    lag : float, optional
        Take the nearest lag, or the time bin that holds it, in days before the end of the run.
    depth : float, optional
        Take the level that holds this depth, in m.
    projection : cartopy.crs.Projection, optional
        The projection of a new figure. One that is centred on a pole shows a disc out to 40°.
    extent : (float, float, float, float), optional
        The western, eastern, southern and northern limits, in degrees or in m. Longitudes may cross
        the grid's seam, as in `(-100, 20, -40, 70)`. The colours are scaled to this region.
    contours : xarray.DataArray, optional
        Another horizontal field to contour. A note under the title gives its interval.
    contour_kwargs : mapping, optional
        Arguments for `Axes.contour`, such as `levels`. A `label` replaces the note.
    add_colorbar : bool, default True
        Whether to add a colour bar, which takes its space from the axes.
    cbar_kwargs : mapping, optional
        Arguments for `Figure.colorbar`, such as `location` or `label`.
    **options
        `cmap`, `vmin`, `vmax`, `center`, `levels`, `norm` and `robust` choose the colours, as in
        xarray. Limits are in the field's units, except that a gradient's density has those of its
        colour bar. Other arguments go to `Axes.pcolormesh`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the map, which `savefig` writes to a file.

    Raises
    ------
    ValueError
        If the field does not have exactly the two horizontal dimensions, if it has nothing at the
        `lag`, `depth` or `extent`, or if `ax` has another projection.

    Examples
    --------
    >>> import xarray as xr
    >>> from undertow.experiments import plots
    >>> nodes = {"lat": [10.0, 20.0], "lon": [0.0, 10.0, 20.0]}
    >>> eta = xr.DataArray([[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0]], nodes)
    >>> figure = plots.map_of(eta.assign_attrs(long_name="sea level", units="m"))
    >>> figure.axes[0].get_title(loc="left")
    'Sea level'
    """
    field = horizontal(field, result, lag=lag, depth=depth)
    plane = Plane(field, result, extent, projection_of(ax, projection))
    scale = colour_scale(field, plane.visible(cells := plane.cells(field)), options)
    lines = overlay = None
    if contours is not None:
        overlay = horizontal(contours, result)
        lines = Contours(overlay, [plane.visible_nodes(overlay)], contour_kwargs)
    with canvas(ax, projection=plane.projection) as sheet:
        (axes,) = sheet.axes
        aspect = plane.set_view(axes)
        mesh = plane.draw(axes, cells, **scale.keywords, **options)
        if lines and overlay is not None:
            lines.draw(axes, *plane.nodes(overlay), **plane.transform)
        title = title_of(field, result) if title is None else title
        sheet.set_titles(axes, title, subtitle, lines.note if lines else "", relief_note(plane))
        location = _fit(sheet, plane, aspect, has_bar=add_colorbar)
        if add_colorbar:
            scale.add_bar(sheet, mesh, location, **cbar_kwargs or {})
    return sheet.figure


def horizontal(field: xr.DataArray, result: xr.Dataset | None, **place: Any) -> xr.DataArray:
    """Return a field on y and x in readable units, at the `lag` and `depth` that are given."""
    return readable(arranged(select(field, result, **place), "y x", "y and x"), result)


def relief_note(plane: Plane) -> str:
    """Say what the contours of the ground are, if the map has them."""
    low, high = OROGRAPHY_LEVELS
    return f"Grey lines: ground at {low} and {high} m" if plane.has_orography else ""


def _fit(sheet: Canvas, plane: Plane, aspect: float, *, has_bar: bool) -> str:
    """Fit a new figure's height to its map, and return the side for the colour bar."""
    is_polar = plane.projection is not None and pole_of(plane.projection)
    is_below = aspect < _WIDE or is_polar
    width = COLUMN_WIDTH - 0.5 - 0.62 * (has_bar and not is_below) - 0.25 * bool(is_polar)
    width -= 0.25 * bool(sheet.axes[0].get_ylabel())
    labels = 0.15 * bool(sheet.axes[0].get_xlabel() or is_polar)
    sheet.set_height(width * aspect + 0.3 + labels + 0.5 * bool(has_bar and is_below))
    return "bottom" if is_below else "right"


def arrows(
    eastward: xr.DataArray,
    northward: xr.DataArray,
    result: xr.Dataset | None = None,
    subtitle: str = "",
    *,
    over: xr.DataArray | None = None,
    ax: Axes | None = None,
    lag: float | None = None,
    depth: float | None = None,
    projection: Projection | None = None,
    extent: Sequence[float] | None = None,
    quiver_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Figure:
    """Draw two components as arrows, such as the gradients by the two wind stresses.

    For a gradient, the arrows point the way that a stress would raise J most. The colours show the
    magnitude and the arrows only the direction, unless there is another field under them. Each
    arrow is the mean over a block of cells, and those under 3% of the strongest are left out.

    Parameters
    ----------
    eastward, northward : xarray.DataArray
        The two components, in the same units, as `map_of` takes them.
    result : xarray.Dataset, optional
        The dataset that they came from. It is needed to bring values on faces to cell centres.
    subtitle : str, default ""
        A line of plain text under the title.
    over : xarray.DataArray, optional
        A horizontal field to draw in colour. The lengths of the arrows then show the magnitude.
    ax, lag, depth, projection, extent : optional
        As in `map_of`. `lag` and `depth` select from the two components.
    quiver_kwargs : mapping, optional
        Arguments for `Axes.quiver`.
    **options
        Arguments for `map_of`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that holds the map.

    Raises
    ------
    ValueError
        If the components have different units or cells, or as `map_of` does.
    """
    u, v = (horizontal(part, result, lag=lag, depth=depth) for part in (eastward, northward))
    if units_of(u) != units_of(v):
        raise ValueError(f"the components are in {units_of(u)} and in {units_of(v)}")
    plane = Plane(u, result, extent, projection_of(ax, projection))
    centred = [plane.at_centres(part) for part in (u, v)]
    if centred[0].dims != centred[1].dims or centred[0].shape != centred[1].shape:
        raise ValueError("the components are on different points; give their `result` too")
    name, is_named = re.subn(r"(eastward|zonal)[ _]", "", name_of(u), count=1, flags=re.IGNORECASE)
    name = name if is_named else " and ".join(filter(None, map(name_of, (u, v))))
    x, y, *parts = plane.block_means([plane.cells(u), plane.cells(v)], _ARROWS_ACROSS)
    sizes = np.hypot(*parts)
    strongest = float(sizes.max(initial=0))
    is_shown = sizes > _WEAKEST_ARROW * strongest
    if over is None:
        field = centred[0].copy(data=np.hypot(*(part.to_numpy() for part in centred)))
        chosen = {key: value for key, value in u.coords.items() if not value.ndim}
        field = field.assign_coords(chosen).assign_attrs(long_name=name)
        options = _magnitude_style(plane.visible(plane.cells(field)), is_gradient(u), options)
        note, lengths = "Colours: magnitude. Arrows: direction.", np.ones_like(sizes)
    else:
        field, lengths = over, 1.6 * sizes / (strongest or 1)
        what = title_of(u.assign_attrs(long_name=f"arrows: {name}"), result)
        note = f"{what}, up to {format_number(strongest, 2)} {units_of(u)}".strip()
    subtitle = "\n".join(filter(None, [subtitle, note]))
    figure = map_of(field, result, subtitle, ax=ax, projection=projection, extent=extent, **options)
    if plane.projection is not None:  # Cartopy takes the components to be in degrees
        parts[0] = parts[0] / np.cos(np.radians(y))
    dx, dy = (part[is_shown] * lengths[is_shown] / np.hypot(*parts)[is_shown] for part in parts)
    style = {**_ARROW_STYLE, **plane.transform, **(quiver_kwargs or {})}
    if is_shown.any():
        (ax or figure.axes[0]).quiver(x[is_shown], y[is_shown], dx, dy, **style)
    return figure


def _magnitude_style(values: Floats, is_peaked: bool, options: dict[str, Any]) -> dict[str, Any]:
    """Add to `options` a scale from 0, which is pale enough for black arrows to show on it."""
    import cmocean
    from matplotlib.colors import ListedColormap

    style: dict[str, Any] = {"cmap": ListedColormap(cmocean.cm.amp(np.linspace(0, 0.7, 256)))}
    if "norm" not in options:
        peak = np.nanpercentile(values, 99 if is_peaked else 100) or np.nanmax(values)
        style |= {"vmin": 0, "vmax": peak if peak > 0 else 1}
    return style | options
