"""What cannot be done to a rank's share of an array, for the whole would give another answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from undertow.kernels.core.errors import ArgumentError


def refusal(what: str) -> ArgumentError:
    return ArgumentError(
        f"this array is distributed, and each rank has only its tile, so it cannot take {what}; "
        "weight it with a Field and take the `sum`, or use `.local` for the tile"
    )


def require_whole_maps(parts: Sequence[Any], ndim: int) -> None:
    """For the indices of a slice."""
    parts = [part for part in parts if part is not None]
    at = next((n for n, part in enumerate(parts) if part is Ellipsis), len(parts))
    before, after = parts[:at], parts[at + 1 :]
    by_axis = [*before, *[slice(None)] * (ndim - len(before) - len(after)), *after]
    if any(part != slice(None) for part in by_axis[-2:]):
        raise refusal("an index along y or x")
