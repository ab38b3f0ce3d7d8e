"""Summing terms into arrays. A term is a tuple of an operator, a field or a number, and arguments.

One kernel sums several terms, so that they need no temporary arrays.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import KernelArray, ShapeLike
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.locations import Location
from undertow.model.core.types import Number
from undertow.model.grids import Grid
from undertow.model.operators import at, is_interface, is_wet

#: An operator followed by its arguments, which `at` evaluates at a point.
Term: TypeAlias = tuple[Any, ...]


def total(k: int, j: int, i: int, grid: Any, terms: Sequence[Term], start: Number = None) -> Number:
    """Return the sum of the terms at a point. A term whose operator returns None adds nothing."""
    result = start
    for term in terms:
        if (value := at(k, j, i, grid, *term)) is not None:
            result = value if result is None else result + value
    return 0 if result is None else result


def on_interfaces(k: int, j: int, i: int, grid: Any, terms: Sequence[Term]) -> Number:
    """Return the sum of the terms on a top face between two wet cells, and 0 on any other."""
    return total(k, j, i, grid, terms) if is_interface(k, j, i, grid) else 0


def in_the_sea(k: int, j: int, i: int, grid: Any, location: Location, *f: Any) -> Number:
    """Return the value of `f` at a wet point, and 0 at a dry one."""
    return at(k, j, i, grid, *f) if is_wet(k, j, i, grid, location) else 0


@kernel
def store_terms(out: KernelArray, grid: Any, terms: Sequence[Term]) -> None:
    """Write the sum of the terms to `out`."""
    k, j, i = (0, *index())[-3:]
    out[index()] = total(k, j, i, grid, terms)


@kernel
def add_terms(out: KernelArray, grid: Any, terms: Sequence[Term]) -> None:
    """Add the sum of the terms to `out`."""
    k, j, i = (0, *index())[-3:]
    out[index()] = total(k, j, i, grid, terms, out[index()])


def sum_terms(grid: Grid, terms: Sequence[Term], halo: ShapeLike = 0) -> Array:
    """Return a new array that holds the sum of the terms in every cell. Its halo is zero."""
    out = grid.arch.zeros(grid.shape, grid.dtype, halo)
    launch(grid.arch, None, grid.shape, store_terms, out, grid.metrics, tuple(terms))
    return out


def add_to(out: Array, grid: Grid, terms: Sequence[Term], levels: int | None = None) -> None:
    """Add the sum of any terms to an array, in all its levels or in only the top `levels`."""
    if terms:
        cells = (levels, *out.shape[1:]) if levels and out.ndim == 3 else out.shape
        launch(grid.arch, None, cells, add_terms, out, grid.metrics, tuple(terms))


def tabulate(grid: Grid, location: Location, terms: Sequence[Term], surface: bool = False) -> Array:
    """Return the sum of the terms as a field has it: 0 on land, and with its halo filled."""
    part = grid.surface if surface else grid
    out, masked = (
        part.arch.zeros(part.shape, part.dtype, part.halo),
        (in_the_sea, part.place(location)),
    )
    launch(
        grid.arch,
        None,
        part.shape,
        store_terms,
        out,
        grid.metrics,
        ((*masked, total, tuple(terms)),),
    )
    fill_halos(part, out)
    return out
