"""Components along the axes of a curvilinear grid are rotated to east and north."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.regridding.weights import on_unit_sphere, shorter_difference

if TYPE_CHECKING:
    import xarray as xr

_NEGLIGIBLE_ANGLE = 1e-3  # radians


def declared_axes(attributes: dict[str, object]) -> str:
    """Return whether a component says that it follows the "earth" or the "grid", or else ""."""
    if "GRIB_uvRelativeToGrid" in attributes:
        return "grid" if attributes["GRIB_uvRelativeToGrid"] else "earth"
    for key in ("standard_name", "long_name"):
        words = str(attributes.get(key, "")).replace("_", " ").lower()
        if re.search(r"\b([xyij]|xi|eta|grid)\b|[uv]-momentum", words):
            return "grid"
        if re.search("eastward|northward|zonal|meridional", words):
            return "earth"
    return ""


def _directions(data: xr.DataArray) -> tuple[Floats, Floats]:
    """Return the angle from east to the grid's i axis, and 1 where j is to its left or else -1."""
    lat, lon = data.lat.to_numpy(), data.lon.to_numpy()
    points, east, north = (
        on_unit_sphere(*angles) for angles in ((lat, lon), (0 * lat, lon + 90), (lat + 90, lon))
    )
    along_j, along_i = (shorter_difference(points, axis) for axis in range(2))
    angle = np.arctan2((along_i * north).sum(axis=-1), (along_i * east).sum(axis=-1))
    return angle, np.sign((np.cross(along_i, along_j) * points).sum(axis=-1))


def needs_rotation(data: xr.DataArray) -> bool:
    """Return whether a component lies along grid lines that do not run east and north."""
    if "j" not in data.dims or data.attrs.get("axes") == "earth":
        return False
    angle, handedness = _directions(data)
    return bool((np.abs(angle) > _NEGLIGIBLE_ANGLE).any() or (handedness < 0).any())


def at_points_of(data: xr.DataArray, other: xr.DataArray) -> Floats:
    """Return `other` at the points of `data`. On a C grid, that is the mean of four neighbours."""
    from scipy.spatial import KDTree

    targets, points = (on_unit_sphere(d.lat.to_numpy(), d.lon.to_numpy()) for d in (data, other))
    if np.array_equal(targets, points, equal_nan=True):
        return other.to_numpy()
    (known,) = np.nonzero(np.isfinite(points).all(axis=-1).ravel())
    distances, nearest = KDTree(points.reshape(-1, 3)[known]).query(np.nan_to_num(targets), 4)
    values = other.to_numpy().reshape(*other.shape[:-2], -1)[..., known[nearest]]
    weights = np.isfinite(values) / np.maximum(distances, 1e-12) ** 2
    total = np.nansum(values * weights, axis=-1)
    # Where every neighbour is on a wall, nothing flows through them.
    return np.asarray(total / np.maximum(weights.sum(axis=-1), 1e-300))


def rotate(x: xr.DataArray, y: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Return the eastward part at the points of `x`, and the northward part at those of `y`."""
    if not needs_rotation(x):
        return x, y
    names = f"`{x.name}` and `{y.name}` in {x.source}"
    if x.dims != y.dims or x.shape[:-2] != y.shape[:-2]:
        raise InputFileError(f"{names} have different axes, so they cannot be rotated")
    if not x.attrs.get("axes"):
        warn(
            f"{names} do not say which way they point, and are taken to follow their curvilinear "
            "grid. If they point east and north already, say so in their `standard_name`"
        )
    log.info("rotating %s from their grid's axes to east and north", names)
    angle, handedness = _directions(x)
    east = x.to_numpy() * np.cos(angle) - handedness * at_points_of(x, y) * np.sin(angle)
    angle, handedness = _directions(y)
    north = at_points_of(y, x) * np.sin(angle) + handedness * y.to_numpy() * np.cos(angle)
    return x.copy(data=east), y.copy(data=north)
