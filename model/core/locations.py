"""The locations in a cell of the Arakawa C grid at which a field can live."""

from __future__ import annotations

from typing import TypeAlias

#: Where a field lies in a cell: "center" or "face" for each axis, in the order `(y, x)` or
#: `(z, y, x)`. On a grid with levels, a `(y, x)` pair means the vertical centre of each level.
Location: TypeAlias = tuple[str, ...]

#: The centre of a cell, where tracers, pressure and the surface height lie.
CENTER = ("center", "center")

#: The western face of a cell, where the eastward velocity `u` lies.
U_FACE = ("center", "face")

#: The southern face of a cell, where the northward velocity `v` lies.
V_FACE = ("face", "center")

#: The south-west corner of a cell, where the vorticity lies.
CORNER = ("face", "face")

#: The top face of a cell, where the upward velocity `w` lies. It needs a grid with levels.
W_FACE = ("face", "center", "center")
