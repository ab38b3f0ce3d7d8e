"""Set up the view and the graticule of a map on a Cartopy projection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from undertow.model.core.types import Floats

from .dimensions import format_position

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A `cartopy.crs.Projection`, and the `GeoAxes` that have one.
Projection: TypeAlias = Any
GeoAxes: TypeAlias = Any
#: West, east, south and north.
Extent: TypeAlias = tuple[float, float, float, float]

_POLAR_LIMIT = 40  # the default latitude of the edge of a polar view


def projection_of(ax: Axes | None, projection: Projection | None) -> Projection | None:
    """Return the projection to draw on, which is that of `ax` if there is one."""
    if projection is not None and not hasattr(projection, "proj4_params"):
        raise TypeError(
            f"projection must be one of Cartopy's, such as cartopy.crs.Robinson(), not "
            f"{projection!r}; `pip install 'undertow[maps]'` installs it"
        )
    own = getattr(ax, "projection", None)
    if ax is not None and projection is not None and own != projection:
        raise ValueError(
            "the axes that were given do not have this projection; make them with "
            "`figure.add_subplot(projection=...)`"
        )
    return projection if ax is None else own


def degrees(central_longitude: float = 0) -> Projection:
    """Return the coordinate system of longitudes, counted from a meridian, and latitudes."""
    from cartopy.crs import PlateCarree

    return PlateCarree(central_longitude)


def central_longitude(projection: Projection) -> float:
    """Return the longitude of the middle of a projection."""
    return float(projection.proj4_params.get("lon_0", 0) + projection.proj4_params.get("pm", 0))


def pole_of(projection: Projection) -> int:
    """Return 1 or -1 if a projection is centred on the north or the south pole, and otherwise 0."""
    return int(projection.proj4_params.get("lat_0", 0) / 90)


def default_latitudes(projection: Projection, south: float, north: float) -> tuple[float, float]:
    """Return the limits of the view of a field that circles the globe between two latitudes."""
    if (pole := pole_of(projection)) > 0:
        return south if south >= 0 else _POLAR_LIMIT, 90
    return (-90, north if north <= 0 else -_POLAR_LIMIT) if pole else (-90, 90)


def project(projection: Projection, x: Floats, y: Floats) -> Floats:
    """Return points in the projection's coordinates, on a last axis. Hidden ones are NaN."""
    points = projection.transform_points(degrees(), x, y)[..., :2]
    return np.where(np.isfinite(points), points, np.nan)


def set_view(ax: GeoAxes, extent: Extent, *, left: bool, bottom: bool) -> None:
    """Show the whole globe, a disc around the pole, or a region, with a labelled graticule."""
    from matplotlib import patheffects, rcParams
    from matplotlib.path import Path
    from matplotlib.ticker import FixedLocator, FuncFormatter

    from .ticks import round_ticks

    west, east, south, north = extent
    is_round = east - west > 359.99
    is_polar = is_round and bool(pole_of(ax.projection))
    if not ax.get_autoscale_on():  # the caller has set the view
        is_polar = False
    elif is_polar:
        edge = south if pole_of(ax.projection) > 0 else north
        radius = float(np.hypot(*project(ax.projection, np.zeros(1), np.array([edge]))[0]))
        ax.set(xlim=(-radius, radius), ylim=(-radius, radius))
        angles = np.linspace(0, 2 * np.pi, 181)
        rim = Path(0.5 + 0.5 * np.c_[np.cos(angles), np.sin(angles)])
        ax.set_boundary(rim, transform=ax.transAxes)
    elif is_round and north - south > 179.99:
        ax.set_global()
    else:
        half = min((east - west) / 2, 179.999)
        ax.set_extent((-half, half, south, north), degrees((west + east) / 2))
    count = 6 if ax.bbox.width / ax.figure.dpi > 2 else 3
    meridians = round_ticks(east - west, 6 if is_polar else min(count, 4))
    parallels = round_ticks(north - south, 3 if is_polar else count)
    margin = 90 if east - west > 25 else 0  # the corners of a wide view show other longitudes
    longitudes = np.asarray(meridians.tick_values(west - margin, east + margin))
    latitudes = np.asarray(parallels.tick_values(south, north))
    sides = {"bottom": "x"} if bottom else {}
    sides |= {"left": "y"} if left else {}
    sides |= {"geo": "y"} if left and count > 3 else {}
    halo = [patheffects.withStroke(linewidth=1.5, foreground="white")]
    text: dict[str, Any] = {"size": rcParams["xtick.labelsize"]}
    ax.gridlines(
        draw_labels=is_polar or sides or False,
        xlocs=FixedLocator(np.unique((longitudes + 180) % 360 - 180).tolist()),
        ylocs=FixedLocator(latitudes[np.abs(latitudes) < 90].tolist()),
        xformatter=FuncFormatter(lambda value, _: format_position("lon", value)),
        yformatter=FuncFormatter(lambda value, _: format_position("lat", value)),
        x_inline=False,
        y_inline=is_polar,
        rotate_labels=False,
        xlabel_style=text,
        ylabel_style=text | {"path_effects": halo * is_polar},
        xpadding=3,
        ypadding=5,
        color="0.3",
        alpha=0.5,
        linewidth=0.3,
    )
