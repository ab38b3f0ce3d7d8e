"""Vertical levels, counted from the surface down, and the partial cells at the sea floor."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from undertow.model.core.types import Floats


class VerticalAxis(NamedTuple):
    """What a grid's vertical coordinate is. Its magnitude grows with the index of the level."""

    name: str
    attributes: dict[str, str]
    volume_units: str  # those of an area times a thickness


HEIGHT = VerticalAxis(
    "z", {"units": "m", "long_name": "height above the resting surface", "positive": "up"}, "m3"
)
SIGMA = VerticalAxis(
    "sigma", {"units": "1", "long_name": "pressure over surface pressure", "positive": "down"}, "m2"
)
PRESSURE = VerticalAxis(
    "pressure", {"units": "Pa", "standard_name": "air_pressure", "positive": "down"}, "m2 Pa"
)


def level_faces(z: ArrayLike | None, count: int) -> Floats:
    """Return the heights of the faces of `count` levels, from the surface down.

    `z` gives either the two ends of evenly spaced levels or every face, in either order.
    """
    faces = np.asarray(z, float)
    if faces.shape == (2,):
        faces = np.linspace(faces[0], faces[1], count + 1)
    if faces.shape == (count + 1,) and faces[0] < faces[-1]:
        faces = faces[::-1]
    is_in_order = faces.shape == (count + 1,) and faces[0] == 0 and (np.diff(faces) < 0).all()
    if not (is_in_order and np.isfinite(faces).all()):
        raise ValueError(
            f"z must be (-depth, 0), or the {count + 1} faces of the levels in order, from 0 at "
            f"the surface to negative heights below it, not {z!r}"
        )
    return np.array(faces + 0.0)  # adding 0.0 turns -0.0 into 0.0


def partial_cell_thicknesses(
    faces: Floats, depth: Floats, thinnest: ArrayLike, levels: int | None = None
) -> Floats:
    """Return the thickness of the water in each cell above a floor at `depth`, as `(z, y, x)`.

    A cell that is thinner than the fraction `thinnest` of its level is rounded to that fraction or
    to 0, whichever is nearer. With `levels`, only that many are computed, from the top.
    """
    min_fraction = np.asarray(thinnest, float)
    if (
        min_fraction.shape not in ((), (len(faces) - 1,))
        or not ((min_fraction > 0) & (min_fraction <= 1)).all()
    ):
        raise ValueError(
            f"thinnest must be a fraction in (0, 1], or one for each level, not {thinnest!r}"
        )
    tops, dz, min_fraction = (
        a.reshape(-1, 1, 1)[:levels] for a in (faces[:-1], -np.diff(faces), min_fraction)
    )
    fraction = np.clip((depth + tops) / dz, 0, 1)
    # Round-off must not leave a step in a flat floor.
    fraction = np.where(fraction > 1 - 1e-12, 1, fraction)
    return np.where(fraction < min_fraction / 2, 0, np.maximum(fraction, min_fraction)) * dz


def level_arrays(faces: Floats, h_c: Floats) -> dict[str, Floats]:
    """Return the arrays that `LevelMetrics` adds, from cell thicknesses that include their halo."""
    centres = (faces[:-1] + faces[1:]) / 2
    spacing = np.append(-faces[1], -np.diff(centres))
    columns = {"z_c": centres, "z_f": faces[:-1], "dz_f": spacing}
    h_u, h_v = (np.minimum(h_c, np.roll(h_c, 1, axis)) for axis in (2, 1))
    cells = {"h_c": h_c, "h_u": h_u, "h_v": h_v}
    return {
        **{name: np.pad(values, 1, "edge") for name, values in columns.items()},
        **cells,
        **{f"r{name}": np.divide(1, h, np.zeros_like(h), where=h > 0) for name, h in cells.items()},
        "h_z": np.minimum(h_u, np.roll(h_u, 1, 1)),
        "depth_u": h_u.sum(axis=0),
        "depth_v": h_v.sum(axis=0),
    }
