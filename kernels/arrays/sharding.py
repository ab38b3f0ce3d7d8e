"""Checks on distributed arrays, of which each rank holds only one tile.

An operation that would give another answer on a tile than on the whole array is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from undertow.kernels.core.errors import ArgumentError


def unsupported_error(what: str) -> ArgumentError:
    """Return the error for an operation that a distributed array does not support."""
    return ArgumentError(
        f"this array is distributed, and each rank has only its tile, so it cannot take {what}; "
        "weight it with a Field and take the `sum`, or use `.local` for the tile"
    )


def check_slice(parts: Sequence[Any], ndim: int) -> None:
    """Raise an error if the indices in `parts` slice or move the two distributed axes."""
    added = sum(part is None for part in parts)
    at = next((n for n, part in enumerate(parts) if part is Ellipsis), len(parts))
    before, after = parts[:at], parts[at + 1 :]
    by_axis = [*before, *[slice(None)] * (ndim + added - len(before) - len(after)), *after]
    if any(part != slice(None) for part in by_axis[-min(ndim, 2) :]):
        raise unsupported_error("an index along y or x")
