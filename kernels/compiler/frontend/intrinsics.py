"""The functions that have meaning only inside a kernel."""

from __future__ import annotations

from typing import Any

from undertow.kernels.core.errors import KernelError


def index() -> Any:
    """This work item's index, in array order: an int in 1-D, otherwise a tuple."""
    raise _outside_kernel("index")


def linear_index() -> int:
    """This work item's place in the range, counted from 0 with the last axis fastest."""
    raise _outside_kernel("linear_index")


def atomic_add(array: Any, index: Any, value: Any) -> None:
    """`array[index] += value`, safe where several work items add to one cell."""
    raise _outside_kernel("atomic_add")


INTRINSICS = frozenset({index, linear_index, atomic_add})


def _outside_kernel(name: str) -> KernelError:
    return KernelError(f"`{name}()` works only inside a launched @kernel or one of its helpers")
