"""The geometry of a grid, in the form that kernels take. Every array has a halo."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.kernels import Array


@dataclass(frozen=True)
class Metrics:
    """Metrics are the horizontal lengths, areas, coordinates and land mask of a grid.

    The suffix `_c` means at centres and `_f` on faces, along the axis that indexes the array.
    Lengths and areas vary only from row to row, so `dx_c[j]` applies to centres and u faces, and
    `dx_f[j]` to v faces and corners.

    Attributes
    ----------
    dx_c, dx_f : Array
        The spacing along x in m, indexed by `[j]`.
    dy : float
        The spacing along y in m.
    area_c, area_f : Array
        The area of a cell in m², indexed by `[j]`.
    x_c, x_f, y_c, y_f : Array
        The coordinates in metres or degrees, indexed by `[i]` for x and by `[j]` for y.
    curvature_c, curvature_f : Array
        The curvature of a line of latitude in m⁻¹, indexed by `[j]`. It is 0 on a plane.
    wet : Array
        1 in the sea, and 0 on land and beyond walls, indexed by `[j, i]`.
    """

    dx_c: Array
    dx_f: Array
    dy: float
    area_c: Array
    area_f: Array
    x_c: Array
    x_f: Array
    y_c: Array
    y_f: Array
    curvature_c: Array
    curvature_f: Array
    wet: Array


@dataclass(frozen=True)
class LevelMetrics(Metrics):
    """Level metrics add the vertical geometry of a grid that has levels.

    Attributes
    ----------
    z_c, z_f : Array
        The height in m of the centre and of the top face of each level, indexed by `[k]`.
    dz_f : Array
        The distance in m from a level's centre to the centre above, indexed by `[k]`. For the top
        level, it is the thickness of that level.
    h_c, h_u, h_v, h_z : Array
        The thickness of the water in m at centres, u faces, v faces and corners, indexed by
        `[k, j, i]`. It is 0 on land, below the floor and above the surface.
    rh_c, rh_u, rh_v : Array
        The reciprocal of the thickness in m⁻¹, or 0 where the thickness is 0.
    depth_u, depth_v : Array
        The depth of the water in m at u faces and v faces, indexed by `[j, i]`.
    """

    z_c: Array
    z_f: Array
    dz_f: Array
    h_c: Array
    h_u: Array
    h_v: Array
    h_z: Array
    rh_c: Array
    rh_u: Array
    rh_v: Array
    depth_u: Array
    depth_v: Array


@dataclass(frozen=True)
class AirMetrics(Metrics):
    """Air metrics add the levels of an atmosphere, which are counted from the top.

    Attributes
    ----------
    z_c, z_f : Array
        The vertical coordinate at the centre and the top face of each level, indexed by `[k]`.
    h_c : Array
        The thickness of each cell in that coordinate, indexed by `[k, j, i]`.
    """

    z_c: Array
    z_f: Array
    h_c: Array

    @property
    def sigma(self) -> Array:
        """The same as `z_c`, which is sigma on a model's grid."""
        return self.z_c
