"""Putting a component's inputs on a model's grid, as their declarations ask."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from undertow.kernels import Array
from undertow.model.core.locations import CENTER, Location
from undertow.model.core.parameters import Declaration, declaration_of
from undertow.model.grids import Grid

from .field import Field
from .time_series import on_grid

_Component = TypeVar("_Component")


def place_inputs(
    component: _Component,
    grid: Grid,
    default: Location = CENTER,
    locations: Mapping[str, Location] | None = None,
) -> _Component:
    """Return a copy of a component whose inputs that vary in space are new fields on a grid.

    An input with no declared location lies at its entry in `locations`, or else at `default`.
    """
    if not dataclasses.is_dataclass(component) or isinstance(component, type):
        return component
    placed = {}
    for field in dataclasses.fields(component):
        value = getattr(component, field.name, None)
        if value is None or not field.init or field.metadata.get("constant"):
            continue
        if declared := declaration_of(field, value):
            if field.name in (locations or {}) and not declared.location:
                declared = declared._replace(location=(locations or {})[field.name])
            location = declared.location or default
            try:
                placed[field.name] = _placed(value, declared, grid, location)
            except (TypeError, ValueError) as error:
                error.args = (f"`{field.name}` of {type(component).__name__}: {error}",)
                raise
        else:
            placed[field.name] = place_inputs(value, grid, default)
    changes = {name: new for name, new in placed.items() if new is not getattr(component, name)}
    return dataclasses.replace(component, **changes) if changes else component


def _placed(value: Any, declared: Declaration, grid: Grid, location: Location) -> Any:
    if declared.surface:
        grid, location = grid.surface, location[-2:]
    if declared.forcing:
        return on_grid(grid, location, value)
    is_spatial = callable(value) or hasattr(value, "dims") or hasattr(value, "records")
    if not (declared.always_field or is_spatial or isinstance(value, Field)):
        shape = value.shape if isinstance(value, Array) else np.shape(value)
        if not shape:
            return value
        if not (declared.location or declared.surface or _fits(shape, grid)):
            return grid.arch.local.array(
                value if isinstance(value, Array) else np.array(value, float)
            )
    return Field(grid, location, value)


def _fits(shape: tuple[int, ...], grid: Grid) -> bool:
    """Return whether an array's shape is that of the grid, of a map, or of a profile."""
    levels = grid.shape[:-2]
    maps = grid.shape[-2:], grid.tile.whole
    return shape in (*maps, *(levels + size for size in maps)) or shape == (*levels, 1, 1)
