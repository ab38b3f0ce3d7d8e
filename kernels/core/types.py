"""Names for the kinds of value that recur in annotations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np


class KernelArray(Protocol):
    """An array as a kernel sees it: one cell at a time, with indices that may reach the halo."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of the interior along each axis."""

    @property
    def ndim(self) -> int:
        """The number of axes."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...


#: Arrays and numbers, alone or nested in dataclasses, named tuples, tuples, lists and dicts. JAX
#: calls this a pytree. Python's types cannot express it, so the name only documents the intent.
ArrayTree: TypeAlias = Any

#: One integer, or one for each axis.
ShapeLike: TypeAlias = int | np.integer[Any] | Sequence[int]

#: The axes of a reduction, as in NumPy: one, several, or None for all of them.
Axes: TypeAlias = int | tuple[int, ...] | None
