"""Levels, counted from the surface down, and the partial cells that follow the sea floor."""

from __future__ import annotations

from typing import Any

import numpy as np

from undertow.model.core.types import Floats


def level_faces(z: Any, count: int) -> Floats:
    """From the two ends of even levels, or from every face, in either order."""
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
    return np.array(faces + 0.0)  # and not -0.0


def thicknesses(faces: Floats, depth: Floats, thinnest: Any, levels: int | None = None) -> Floats:
    """Of each cell. One under the `thinnest` share of its level is rounded to that, or to 0."""
    least = np.asarray(thinnest, float)
    if least.shape not in ((), (len(faces) - 1,)) or not ((least > 0) & (least <= 1)).all():
        raise ValueError(
            f"thinnest must be a share in (0, 1], or one for each level, not {thinnest!r}"
        )
    tops, dz, least = (a.reshape(-1, 1, 1)[:levels] for a in (faces[:-1], -np.diff(faces), least))
    share = np.clip((depth + tops) / dz, 0, 1)
    share = np.where(share > 1 - 1e-12, 1, share)  # round-off must not leave a step in a flat floor
    return np.where(share < least / 2, 0, np.maximum(share, least)) * dz


def level_arrays(faces: Floats, h_c: Floats) -> dict[str, Floats]:
    """The members of `LevelMetrics`, from thicknesses that have their halo."""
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
