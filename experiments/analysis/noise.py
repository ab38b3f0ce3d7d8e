"""Detect waves two cells long in the map of a gradient.

The C grid's four-point Coriolis average cannot see such a wave, so on a coarse grid the adjoint
excites it. Finite differences agree with the striped gradient, so no check of it finds this.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from undertow.model.core.types import Floats, Mask
from undertow.model.models.base import Model

if TYPE_CHECKING:
    import xarray as xr

# A spike with side lobes changes sign over 3 points, and the curvature of a dipole over 4.
_SIGN_RUN, _CURVATURE_RUN = 4, 6
_MIN_AMPLITUDE = 0.01  # of the map's peak
# The least width of a stripe in cells, and the least share of the map above that amplitude that
# stripes cover. A point objective sends out real ripples of gravity waves. They stay in a gradient
# by the initial state, so that needs more evidence, but they cancel in a sum over the run.
_PARAMETER_LIMITS, _STATE_LIMITS = (1, 0.05), (6, 0.15)
_MIN_POINTS = 24


def _in_stripes(values: Floats, length: int, width: int, amplitude: float) -> Mask:
    """Return which points lie in a patch of `length` rows whose sign flips from row to row."""
    covered, patch = np.zeros(values.shape, bool), (length, min(width, values.shape[-1]))
    if values.shape[-2] < length:
        return covered
    flipped = values * (-1) ** np.arange(values.shape[-2])[:, None]
    rows, columns = (n - size + 1 for n, size in zip(values.shape[-2:], patch, strict=True))
    windows = [np.s_[..., j : j + rows, i : i + columns] for j, i in np.ndindex(patch)]
    for phase in (flipped > amplitude, flipped < -amplitude):
        corners = functools.reduce(np.logical_and, [phase[window] for window in windows])
        for window in windows if corners.any() else ():
            covered[window] |= corners
    return covered


def _striped_points(values: Floats, width: int, amplitude: float) -> Mask:
    """Return where a map has stripes along y or x, about zero or about a smooth field."""
    striped = np.zeros(values.shape, bool)
    for rows, found in ((values, striped), (values.mT, striped.mT)):
        found |= _in_stripes(rows, _SIGN_RUN, width, amplitude)
        curvature = np.diff(rows, 2, -2) / 4
        found[..., 1:-1, :] |= _in_stripes(curvature, _CURVATURE_RUN, width, amplitude)
    return striped


def is_striped(values: Floats, *, is_state: bool = False) -> bool:
    """Return whether two-cell waves cover much of the visible part of a map, with NaN on land."""
    width, share = _STATE_LIMITS if is_state else _PARAMETER_LIMITS
    magnitude = np.abs(np.nan_to_num(values))
    visible = _MIN_AMPLITUDE * magnitude.max(initial=0)
    least = max(_MIN_POINTS, share * np.count_nonzero(magnitude > visible))
    return bool(np.count_nonzero(_striped_points(values, width, visible)) >= least)


def describe_noise(result: xr.Dataset, model: Model) -> str | None:
    """Return a warning if any of a result's maps of a gradient is striped."""
    striped = [
        f"dJ_d{name}"
        for name in result.controls.split()
        if (density := result.get(f"dJ_d{name}_per_area")) is not None
        and is_striped(density.to_numpy(), is_state=name in model.outputs())
    ]
    if not striped:
        return None
    cure = "raise the viscosity" if model.grid.is_staggered else "raise the hyperdiffusion"
    if (
        model.grid.is_staggered
        and model.grid.z_faces
        and getattr(model, "coriolis_scheme", None) is None
    ):
        cure = f"build the model with `coriolis_scheme=CDScheme()`, or {cure}"
    return (
        f"grid-scale noise dominates {', '.join(striped)}: there are stripes two cells long. They "
        "belong to the grid and not to the flow, and finite differences share them. To remove "
        f"them, {cure}"
    )
