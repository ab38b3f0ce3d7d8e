"""A check that fails early if a computation cannot fit in memory."""

from __future__ import annotations

from undertow.kernels import Architecture


def check_memory(arch: Architecture, nbytes: float, what: str, advice: str) -> None:
    """Raise `MemoryError` if `nbytes` exceeds the memory of an architecture.

    The message names `what` needs the memory, and ends with the `advice`.
    """
    if nbytes > (capacity := arch.capacity()):
        raise MemoryError(
            f"{what} needs about {nbytes / 1e9:,.1f} GB, but {arch} has {capacity / 1e9:,.1f} GB; "
            f"{advice}"
        )
