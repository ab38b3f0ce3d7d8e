"""Intrinsics are the functions that have a meaning only inside a kernel.

The compiler recognises a call of one and emits IR for it, by a rule in `library`. The bodies here
run only when one is called from ordinary Python, which is an error.
"""

from __future__ import annotations

from typing import Any

from undertow.kernels.core.errors import KernelError
from undertow.kernels.core.types import KernelArray


def index() -> Any:
    """Return the index of the current work item, inside a kernel or one of its helpers.

    A launch runs the kernel once for each index in its range, and each such run is a work item.

    Returns
    -------
    int or tuple of int
        An int if the range has one axis. Otherwise a tuple in the order of an array's axes, such
        as `(k, j, i)`. Indices start at the range's offsets, which are 0 by default. A negative
        index refers to a halo cell.

    Raises
    ------
    KernelError
        If it is called outside a launched kernel.

    See Also
    --------
    linear_index : The work item's position in the range, as one integer.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow.kernels import CPU, index, kernel
    >>> @kernel
    ... def label(out):
    ...     j, i = index()
    ...     out[j, i] = 10 * j + i
    >>> out = np.zeros((2, 3))
    >>> label(CPU())(out, ndrange=out.shape)
    >>> out.tolist()
    [[0.0, 1.0, 2.0], [10.0, 11.0, 12.0]]
    """
    raise _outside_kernel_error("index")


def linear_index() -> int:
    """Return the position of the current work item in the range, as one integer.

    Use it inside a kernel or one of its helpers, to index a flat array that has one cell for each
    work item.

    Returns
    -------
    int
        The position, counted from 0 with the last axis varying fastest, whatever the range's
        offsets are. With an `active_cells_map`, it is the row of the map.

    Raises
    ------
    KernelError
        If it is called outside a launched kernel.

    See Also
    --------
    index : The work item's index on each axis.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow.kernels import CPU, index, kernel, linear_index
    >>> @kernel
    ... def number(out):
    ...     out[index()] = linear_index()
    >>> out = np.zeros((2, 3))
    >>> number(CPU())(out, ndrange=out.shape)
    >>> out.tolist()
    [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]
    """
    raise _outside_kernel_error("linear_index")


def atomic_add(array: KernelArray, index: int | tuple[int, ...], value: float) -> None:
    """Add a number to one cell of an array, safely even if other work items add to that cell.

    Use it inside a kernel or one of its helpers, in place of `array[index] += value`, which is a
    race if several work items have the same `index`.

    Parameters
    ----------
    array : array
        An array of floats or integers, as the kernel sees it.
    index : int or tuple of int
        The cell, with one index for each axis. It is `()` for a 0-d array.
    value : float or int
        The number to add. It must not be a float if the array holds integers.

    Raises
    ------
    KernelError
        If it is called outside a launched kernel, if the array holds booleans, or if a float is
        added to an array of integers.

    Notes
    -----
    On the CPU the additions are made in a fixed order, so the result is bit-identical for any
    number of threads. On a GPU, repeated runs may differ by round-off.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow.kernels import CPU, atomic_add, index, kernel
    >>> @kernel
    ... def histogram(counts, bins):
    ...     atomic_add(counts, bins[index()], 1.0)
    >>> counts, bins = np.zeros(3), np.array([0, 2, 2, 0, 2])
    >>> histogram(CPU())(counts, bins, ndrange=bins.shape)
    >>> counts.tolist()
    [2.0, 0.0, 3.0]
    """
    raise _outside_kernel_error("atomic_add")


INTRINSICS = frozenset({index, linear_index, atomic_add})


def _outside_kernel_error(name: str) -> KernelError:
    return KernelError(f"`{name}()` works only inside a launched @kernel or one of its helpers")
