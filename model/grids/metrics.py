"""What kernels know of a grid. Every array has a halo."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.kernels import Array


@dataclass(frozen=True)
class Metrics:
    """Lengths vary only with `j`. The suffix `_c` is for centres, and `_f` for faces."""

    dx_c: Array
    dx_f: Array
    dy: float
    area_c: Array
    area_f: Array
    x_c: Array
    x_f: Array
    y_c: Array
    y_f: Array
    curvature_c: Array  # of a line of latitude, in m-1; 0 on a plane
    curvature_f: Array
    wet: Array  # 1 in the sea, 0 on land and beyond walls


@dataclass(frozen=True)
class LevelMetrics(Metrics):
    """`h` is the thickness of the water at centres, u and v faces and corners; `rh` is 1/h.

    Both are 0 on land, below the floor and above the surface.
    """

    z_c: Array
    z_f: Array  # of the top of each level
    dz_f: Array  # from the centre above; for the top level, its thickness
    h_c: Array
    h_u: Array
    h_v: Array
    h_z: Array
    rh_c: Array
    rh_u: Array
    rh_v: Array
    depth_u: Array
    depth_v: Array
