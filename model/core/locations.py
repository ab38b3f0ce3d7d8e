"""The locations in a cell of the Arakawa C grid at which a field can live."""

from __future__ import annotations

from typing import TypeAlias

# Where a field lives in a cell, in array order. With levels, (y, x) stands for their centres.
Location: TypeAlias = tuple[str, ...]
CENTER, U_FACE = ("center", "center"), ("center", "face")
V_FACE, CORNER = ("face", "center"), ("face", "face")
W_FACE = ("face", "center", "center")
