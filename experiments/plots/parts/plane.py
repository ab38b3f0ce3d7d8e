"""`Plane` lays a horizontal field out as a map, with its coast and the objective's outline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.types import Floats, Mask

from . import projections
from .canvas import LAND_COLOUR, NO_DATA_COLOUR, styled
from .dimensions import cell_edges, dimension, is_periodic, label_axis, unwrapped
from .projections import Extent, Projection

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh

OROGRAPHY_LEVELS = 50, 1500  # contours, in m; the first stands in for the coast
_ASPECT_LIMITS = 0.15, 2.1  # a map that is flatter or taller than these is not drawn to scale
_SEAM_LEEWAY = 50  # how far the edge of a global map may move to run over land, in degrees


def relief(field: xr.DataArray, result: xr.Dataset | None, name: str) -> xr.DataArray | None:
    """Return the `depth` or `orography` of the result, or else of the field's own coordinates."""
    for source in (result, field.coords):
        found = None if source is None else source.get(name)
        if found is not None and found.ndim == 2 and dimension(found, "x"):
            return found.reset_coords(drop=True).transpose(dimension(found, "y"), ...)
    return None


def nearest(nodes: Floats, points: Floats, name: object) -> Any:
    """Return the index of the node nearest to each point along a dimension. Longitudes wrap."""
    offsets = np.subtract.outer(points, nodes)
    return np.abs((offsets + 180) % 360 - 180 if "lon" in str(name) else offsets).argmin(axis=-1)


class Plane:
    """The cells of a map of fields like `field`, whose last dimensions are y and x.

    Attributes
    ----------
    x, y : numpy.ndarray
        The centres of the columns and rows, in the order in which they are drawn.
    extent : tuple of float
        The western, eastern, southern and northern limits of the view.
    """

    def __init__(
        self,
        field: xr.DataArray,
        result: xr.Dataset | None,
        extent: Sequence[float] | None = None,
        projection: Projection | None = None,
    ) -> None:
        self.projection, self._depth = projection, relief(field, result, "depth")
        self._orography = relief(field, result, "orography")
        outlines = [] if result is None else result.attrs.get("outlines", [])
        self._outlines = np.reshape(outlines, (-1, 4))
        field = self.at_centres(field)
        self._names = [str(name) for name in field.dims]
        self._is_spherical = self._names[0].startswith("lat")
        if projection is not None and not self._is_spherical:
            raise ValueError(f"a projection needs latitudes and longitudes, not {field.dims}")
        y, x = (field[name].to_numpy().astype(float) for name in self._names)
        self._is_periodic = self._is_spherical and is_periodic(x)
        self._rows, self.y = np.argsort(y), np.sort(y)
        self._y_edges = cell_edges(self.y).clip(
            *(-90, 90) if self._is_spherical else (None, np.inf)
        )
        view = None if extent is None else self._checked(extent)
        if self._is_periodic:
            west = self._seam(field, x, view)
            self._lay_around(x, west)
        else:
            x = unwrapped(x) if self._is_spherical else x
            if view and self._is_spherical:
                x = x + 360 * round((view[0] + view[1] - x.min() - x.max()) / 720)
            self._columns, self.x = np.argsort(x), np.sort(x)
            self._x_edges = cell_edges(self.x)
        self.extent = view or self._whole_view()
        if not self._in_extent(self.x, self.y).any():
            raise ValueError(f"the field has no cell within the extent {extent}")
        self._shown = self._in_view(self.x, self.y)
        self._land = np.isnan(self._ordered(field))
        if self._depth is not None:
            self._land = ~(self._ordered(_like(self._depth, field)) > 0)

    def _checked(self, extent: Sequence[float]) -> Extent:
        if np.shape(extent) != (4,) or not np.isfinite(extent).all():
            raise ValueError(f"extent must be (west, east, south, north), not {extent!r}")
        west, east, south, north = map(float, extent)
        east += 360 * (self._is_spherical and east <= west)
        if west >= east or south >= north or (self._is_spherical and east - west > 360):
            raise ValueError(f"extent must be (west, east, south, north), not {extent!r}")
        return west, east, south, north

    def _whole_view(self) -> Extent:
        south, north = self._y_edges[[0, -1]]
        if self.projection is not None and self._is_periodic:
            south, north = projections.default_latitudes(self.projection, south, north)
        return self._x_edges[0], self._x_edges[-1], south, north

    def _seam(self, field: xr.DataArray, x: Floats, view: Extent | None) -> float:
        """Return the western edge of a global map: far from the objective, and mostly on land."""
        if self.projection is not None:
            return projections.central_longitude(self.projection) - 180
        if view:
            return view[0]
        faces, sea = x - 180 / len(x), field.notnull().sum(self._names[0]).to_numpy()
        wanted, leeway = faces.min() if self._orography is None else -180, 180
        if len(self._outlines) and np.ptp(self._outlines[:, :2]) < 180:
            wanted, leeway = self._outlines[:, :2].mean() - 180, _SEAM_LEEWAY
        offsets = (faces - wanted + 180) % 360 - 180
        is_allowed = np.abs(offsets) <= max(leeway, np.abs(offsets).min())
        return float(wanted + offsets[np.lexsort([np.abs(offsets), sea, ~is_allowed])[0]])

    def _lay_around(self, x: Floats, west: float) -> None:
        """Order the columns eastward from `west`. A column that it cuts appears at both ends."""
        half, tiny = 180 / len(x), 1e-6
        x = (x - west + half - tiny) % 360 + west - half + tiny
        self._columns, self.x = np.argsort(x), np.sort(x)
        if self.x[-1] + half < west + 360 - 2 * tiny:
            self._columns = np.append(self._columns, self._columns[0])
            self.x = np.append(self.x, self.x[0] + 360)
        margin = 0 if self.projection is None else tiny  # so that no cell wraps round the map
        self._x_edges = cell_edges(self.x).clip(west + margin, west + 360 - margin)

    def at_centres(self, field: xr.DataArray) -> xr.DataArray:
        """Average wet faces to cell centres and mask land, so that every map has the same coast."""
        field = field.reset_coords(drop=True)
        if (depth := self._depth) is None:
            return field
        pairs = zip(field.dims, depth.dims, strict=True)
        faces = [(str(own), str(centred)) for own, centred in pairs if own != centred]
        for name, centred in faces:
            field = _between_faces(field, name, depth[centred])
        is_sea = _like(depth, field) > 0
        if len(faces) == 1:
            # Between two coasts there is no flow, and so no gradient. A field with other gaps is
            # masked or deep, and there the coast does not tell which cells those are.
            sides = [(depth > 0).roll({faces[0][1]: step}) for step in (1, -1)]
            gaps = field.isnull() & is_sea
            if not (gaps & _like(sides[0] & sides[1], field)).any():
                field = field.where(~gaps, 0)
        return field.where(is_sea)

    def _ordered(self, field: xr.DataArray) -> Floats:
        return np.asarray(field.to_numpy()[np.ix_(self._rows, self._columns)], float)

    def cells(self, field: xr.DataArray) -> Floats:
        """Return a field's values in the cells of the map."""
        field = self.at_centres(field)
        if field.shape != (len(self._rows), self._columns.max() + 1):
            raise ValueError("the fields of one map must cover the same cells")
        return self._ordered(field)

    def _in_extent(self, x: Floats, y: Floats) -> Mask:
        west, east, south, north = self.extent
        slack_x, slack_y = (np.diff(e).max() / 2.001 for e in (self._x_edges, self._y_edges))
        eastward = (x - west + slack_x) % 360 if self._is_spherical else x - west + slack_x
        columns = (eastward >= 0) & (eastward <= east - west + 2 * slack_x)
        return np.outer((south - slack_y <= y) & (y <= north + slack_y), columns)

    def _in_view(self, x: Floats, y: Floats) -> Mask:
        """Return which points show. A projection hides some, and frames a region with others."""
        if self.projection is None:
            return self._in_extent(x, y)
        points = projections.project(self.projection, *np.meshgrid(x, y))
        is_inside = self._in_extent(x, y) & np.isfinite(points[..., 0])
        if self.extent[1] - self.extent[0] > 359.99 or not is_inside.any():
            return is_inside
        low, high = points[is_inside].min(axis=0), points[is_inside].max(axis=0)
        return np.asarray(((low <= points) & (points <= high)).all(axis=-1))

    def visible(self, cells: Floats) -> Floats:
        """Return those of the map's cells that are in view."""
        return cells[self._shown]

    def block_means(self, maps: Sequence[Floats], count: int) -> list[Floats]:
        """Return x, y and each map's mean, for the blocks in view with about `count` across."""
        widths, heights = (self._shown.sum(axis=axis) for axis in (1, 0))
        across = np.median(widths[widths > 0]) / count
        rows = np.median(heights[heights > 0]) / (count * self.aspect)
        j, i = (
            np.arange(len(n)) // max(round(s), 1) for n, s in ((self.y, rows), (self.x, across))
        )
        is_known = np.isfinite(maps).all(axis=0) & self._shown
        blocks = np.add.outer(j * len(i), i)[is_known]
        _, blocks, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
        fields = [*np.meshgrid(self.x, self.y), *maps]
        return [np.bincount(blocks, values[is_known]) / sizes for values in fields]

    def on_map(self, x: Floats) -> Floats:
        """Add whole turns to longitudes, to bring them nearest to the middle of the map."""
        middle = (self._x_edges[0] + self._x_edges[-1]) / 2
        return x - 360 * np.round((x - middle) / 360) if self._is_spherical else x

    def nodes(self, field: xr.DataArray) -> tuple[Floats, Floats, Floats]:
        """Return x, y and the values of a field at its own points, as contours need them."""
        if str(field.dims[0]).startswith("lat") != self._is_spherical:
            raise ValueError(f"contours on {field.dims} do not suit a map on {self._names}")
        y, x = (field[name].to_numpy().astype(float) for name in field.dims)
        columns = np.arange(len(x))
        if self._is_spherical and is_periodic(x):
            west, step = self._x_edges[0], 360 / len(x)
            x, columns = (
                np.concatenate([x % 360 + 360 * n for n in range(-2, 3)]),
                np.tile(columns, 5),
            )
            margin = step if self.projection is None else 0
            is_kept = (west - margin <= x) & (x <= west + 360 + margin)
            x, columns = x[is_kept], columns[is_kept]
        elif self._is_spherical:
            x = unwrapped(x)
            x = x + 360 * round((self.x.mean() - x.mean()) / 360)
        values = field.to_numpy()[np.ix_(np.argsort(y), columns[np.argsort(x)])]
        return np.sort(x), np.sort(y), values

    def visible_nodes(self, field: xr.DataArray) -> Floats:
        """Return those of a field's own values that are in view."""
        x, y, values = self.nodes(field)
        return values[self._in_view(x, y)]

    @property
    def transform(self) -> dict[str, Any]:
        """The keyword that tells Cartopy that positions are in degrees, if the map needs it."""
        return {} if self.projection is None else {"transform": projections.degrees()}

    @property
    def has_orography(self) -> bool:
        """Whether the map has contours of the ground's height, which must vary along x."""
        ground = self._orography
        return ground is not None and np.ptp(ground.to_numpy(), axis=1).max() > OROGRAPHY_LEVELS[0]

    def set_view(self, ax: Axes, *, left: bool = True, bottom: bool = True) -> float:
        """Set the limits of `ax` and label these sides, and return its height over its width."""
        ax.set_facecolor(NO_DATA_COLOUR)
        if self.projection is not None:
            projections.set_view(ax, self.extent, left=left, bottom=bottom)
            return float(np.ptp(ax.get_ylim()) / np.ptp(ax.get_xlim()))
        west, east, south, north = self.extent
        ax.set(xlim=(west, east), ylim=(south, north))
        aspect = self.aspect
        ax.set_aspect(aspect * (east - west) / (north - south))
        label_axis(ax.xaxis, self._names[1])
        label_axis(ax.yaxis, self._names[0])
        for axis, is_labelled in ((ax.yaxis, left), (ax.xaxis, bottom)):
            if not is_labelled:
                axis.set_tick_params(label1On=False)
                axis.set_label_text("")
        return aspect

    @property
    def aspect(self) -> float:
        """The height of the view over its width, which is approximate for a projection."""
        if self.projection is not None and min(self._shown.shape) > 1 < self._shown.sum():
            points = projections.project(self.projection, *np.meshgrid(self.x, self.y))
            width, height = np.ptp(points[self._shown], axis=0)
            return float(np.clip(height / (width or height), *_ASPECT_LIMITS))
        west, east, south, north = self.extent
        stretch = 1 / math.cos(math.radians((south + north) / 2)) if self._is_spherical else 1
        return float(np.clip(stretch * (north - south) / (east - west), *_ASPECT_LIMITS))

    def draw(self, ax: Axes, cells: Floats, **options: Any) -> QuadMesh:
        """Draw cells with the coast, the orography and the outlines, and return their mesh."""
        from matplotlib.colors import ListedColormap

        edges, common = (self._x_edges, self._y_edges), styled(self.transform, rasterized=True)
        mesh = ax.pcolormesh(*edges, cells, **common | options)
        if self._land.any():
            land, grey = np.where(self._land, 1.0, np.nan), ListedColormap([LAND_COLOUR])
            ax.pcolormesh(*edges, land, cmap=grey, zorder=0.9, **common)
        self._draw_coast(ax)
        if self._orography is not None and self.has_orography:
            style = styled(self.transform, colors="0.3", linewidths=0.25)
            ax.contour(*self.nodes(self._orography), OROGRAPHY_LEVELS, **style)
        self._draw_outlines(ax)
        return mesh

    def _draw_coast(self, ax: Axes) -> None:
        """Draw the faces between land and sea, as one line with breaks."""
        from matplotlib.patches import PathPatch
        from matplotlib.path import Path

        j, i = np.nonzero(np.diff(self._land, axis=1))
        n, m = np.nonzero(np.diff(self._land, axis=0))
        x = self._x_edges[np.concatenate([np.c_[i + 1, i + 1], np.c_[m, m + 1]])]
        y = self._y_edges[np.concatenate([np.c_[j, j + 1], np.c_[n + 1, n + 1]])]
        segments = np.stack([x, y], axis=-1)
        if self.projection is not None and x.size:
            segments = projections.project(self.projection, x, y)
            lengths = np.hypot(*np.diff(segments, axis=1)[:, 0].T)
            segments = segments[lengths < np.ptp(self.projection.x_limits) / 4]
        if segments.size:
            path = Path(segments.reshape(-1, 2), [Path.MOVETO, Path.LINETO] * len(segments))
            style = {"edgecolor": "0.25", "linewidth": 0.3, "capstyle": "round", "zorder": 1.5}
            ax.add_artist(PathPatch(path, fill=False, transform=ax.transData, **style))

    def _draw_outlines(self, ax: Axes) -> None:
        from matplotlib import patheffects

        boxes = self._outlines.astype(float)
        middles = boxes[:, :2].mean(axis=1, keepdims=True)
        boxes[:, :2] += self.on_map(middles) - middles
        if self._is_periodic:  # a band around the globe runs from edge to edge
            boxes[boxes[:, 1] - boxes[:, 0] > 359.99, :2] = self._x_edges[[0, -1]]
        edge = [patheffects.withStroke(linewidth=1.6, foreground="white")]
        style = styled(self.transform, color="black", path_effects=edge, zorder=3)
        is_point = (boxes[:, 0] == boxes[:, 1]) & (boxes[:, 2] == boxes[:, 3])
        if is_point.any():
            ax.plot(*boxes[is_point][:, ::2].T, ".", markersize=3, **style)
        for west, east, south, north in boxes[~is_point]:
            steps = np.linspace(0, 4, 5 if self.projection is None else 81)
            x = np.interp(steps, range(5), [west, east, east, west, west])
            y = np.interp(steps, range(5), [south, south, north, north, south])
            ax.plot(x, y, linewidth=0.9, **style)


def _like(whole: xr.DataArray, field: xr.DataArray) -> xr.DataArray:
    """Return a map of the whole grid at the cells of `field`, which may be a part of it."""
    indices = [
        nearest(whole[name].to_numpy(), field[own].to_numpy(), name)
        for name, own in zip(whole.dims, field.dims, strict=True)
    ]
    return field.copy(data=whole.to_numpy()[np.ix_(*indices)])


def _between_faces(field: xr.DataArray, name: str, centres: xr.DataArray) -> xr.DataArray:
    """Average each face along `name` with the next, or take it alone if that one is dry."""
    nodes = centres.to_numpy()
    half = np.ptp(nodes[:2]) / 2
    cells = nearest(nodes, field[name].to_numpy() + half, name)
    # The last cell of the grid shares the first face, which is dry unless the grid is periodic.
    position = np.full(len(nodes), -1)
    position[cells] = np.arange(len(cells))
    following = position[(cells + 1) % len(nodes)]
    ahead = field.isel({name: following}).drop_vars(name)
    ahead = ahead.where(field[name].copy(data=following >= 0).drop_vars(name))
    values = np.ma.masked_invalid([field, ahead]).mean(axis=0).filled(np.nan)
    field = field.copy(data=values).rename({name: centres.name})
    return field.assign_coords({centres.name: field[centres.name].to_numpy() + half})
