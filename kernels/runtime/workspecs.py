"""Working out the range that a kernel visits from a workspec, a grid and the launch options.

A workspec is Oceananigans' name for a description of a range, such as "xy" or a tuple of sizes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.ranges import CellMap, OffsetStaticSize, WorkRange, as_box, as_integers

_NAMED = ("xyz", "xy", "xz", "yz")
_TOPOLOGIES = {"periodic": False, "flat": False, "bounded": True}
_LOCATIONS = {"center": False, "centre": False, "c": False, "none": False, "face": True, "f": True}
_box = lru_cache(maxsize=1024)(OffsetStaticSize)


def resolve(
    grid: Any,
    workspec: Any,
    *,
    location: Sequence[Any] | None = None,
    exclude_periphery: bool = False,
    reduced_dimensions: Any = (),
    active_cells_map: Any = None,
    **unknown: Any,
) -> WorkRange:
    """Return the range for a workspec. `configure_kernel` documents the arguments."""
    if unknown:
        raise ArgumentError(
            f"unknown option `{next(iter(unknown))}`; the options are location, "
            "exclude_periphery, reduced_dimensions and active_cells_map"
        )
    reduced = _as_tuple(reduced_dimensions)
    if isinstance(workspec, str):
        box = _named_box(grid, workspec, location, exclude_periphery, reduced)
    elif location is not None or exclude_periphery or reduced:
        raise ArgumentError(
            "location, exclude_periphery and reduced_dimensions adjust a named workspec such as "
            f"'xy', but {workspec!r} already says which indices to visit"
        )
    elif workspec is None and active_cells_map is not None:
        return _checked_map(CellMap(active_cells_map), None)
    else:
        box = as_box(workspec)
    return box if active_cells_map is None else _checked_map(CellMap(active_cells_map), box)


def _as_tuple(axes: Any) -> tuple[Any, ...]:
    if axes is None:
        return ()
    return tuple(axes) if isinstance(axes, Sequence) else (axes,)


def _named_box(
    grid: Any, name: str, location: Any, exclude_periphery: bool, reduced: tuple[Any, ...]
) -> OffsetStaticSize:
    if name not in _NAMED:
        raise ArgumentError(f"unknown workspec {name!r}; the named ones are {', '.join(_NAMED)}")
    if not (hasattr(grid, "shape") and hasattr(grid, "topology")):
        raise ArgumentError(f"the workspec {name!r} needs a grid with `shape` and `topology`")
    shape = as_integers(grid.shape, "the shape of a grid")
    letters = "zyx"[-len(shape) :]
    if len(shape) > 3 or not set(name) <= set(letters):
        raise ArgumentError(f"a grid of shape {shape} does not have the axes {name!r}")
    visited = [axis for axis, letter in enumerate(letters) if letter in name]
    collapsed = {_axis_number(axis, letters) for axis in reduced}
    if not collapsed <= set(visited):
        raise ArgumentError(f"reduced_dimensions={reduced} names an axis that {name!r} leaves out")

    # Without a location, every bounded axis has its wall face skipped.
    on_face = [True] * len(shape)
    if location is not None:
        on_face = _flags(location, _LOCATIONS, "location", letters)
    skipped = [False] * len(shape)
    if exclude_periphery:
        bounded = _flags(grid.topology, _TOPOLOGIES, "topology", letters)
        skipped = [b and f for b, f in zip(bounded, on_face, strict=True)]
    return _box(
        *(range(1) if a in collapsed else range(int(skipped[a]), shape[a]) for a in visited)
    )


def _axis_number(axis: Any, letters: str) -> int:
    if axis in tuple(letters):
        return letters.index(axis)
    if axis in range(-len(letters), len(letters)):
        return int(axis) % len(letters)
    raise ArgumentError(f"reduced_dimensions: {axis!r} is not one of the grid's axes {letters!r}")


def _flags(given: Any, meanings: dict[str, bool], what: str, letters: str) -> list[bool]:
    """Return the meaning of each axis's entry: a string, an enum member or a marker class."""
    entries = given if isinstance(given, Sequence) else [given]
    words = [_lowercase_name(entry) for entry in entries]
    if len(words) != len(letters) or not set(words) <= set(meanings):
        raise ArgumentError(
            f"{what} must give one of {', '.join(w for w in meanings if len(w) > 1)} for each of "
            f"the axes ({', '.join(letters)}), not {given!r}"
        )
    return [meanings[word] for word in words]


def _lowercase_name(entry: Any) -> str:
    if entry is None or isinstance(entry, str):
        return str.lower(entry or "none")
    marker = entry if isinstance(entry, type) else type(entry)
    return str(getattr(entry, "name", marker.__name__)).lower()


@lru_cache(maxsize=32)
def _checked_map(cells: CellMap, box: OffsetStaticSize | None) -> CellMap:
    cells.require_distinct()
    if box is not None and cells.ndim != box.ndim:
        raise ArgumentError(
            f"active_cells_map has {cells.ndim} indices a cell, but the workspec has {box.ndim}"
        )
    for used, allowed in zip(cells.ranges, box.ranges, strict=True) if box else ():
        if used and (used.start < allowed.start or used.stop > allowed.stop):
            raise ArgumentError(
                f"active_cells_map has indices in {used}, outside the workspec's {allowed}"
            )
    return cells
