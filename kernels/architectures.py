"""Where arrays live and kernels run."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .array import Array
from .errors import ArgumentError
from .layout import layout_of
from .ranges import integers


@dataclass(frozen=True)
class CPU:
    """This machine's cores. `threads` caps how many a launch uses; results do not depend on it."""

    threads: int | None = None

    def __post_init__(self) -> None:
        if self.threads is not None and not (
            isinstance(self.threads, Integral) and self.threads > 0
        ):
            raise ArgumentError(f"threads must be None or 1 or more, not {self.threads!r}")

    def zeros(self, shape: Any, dtype: DTypeLike = np.float64, halo: Any = 0) -> Array:
        """An array of zeros. `halo` is one width, or one per axis."""
        shape, widths = integers(shape, "a shape"), integers(halo, "halo")
        if not np.ndim(halo):
            widths *= len(shape)
        if len(widths) != len(shape) or min((*shape, *widths), default=0) < 0:
            raise ArgumentError(
                f"shape {shape} and halo {halo} must have one entry an axis, and none negative"
            )
        return Array.allocate(self, layout_of(np.dtype(dtype).newbyteorder("="), shape, widths))

    def array(self, values: Any, halo: Any = 0) -> Array:
        """A copy of `values`, inside a halo of zeros."""
        if type(values) is float:
            return Array.scalar(self, values)
        if isinstance(values, Array):
            copy = self.zeros(values.shape, values.dtype, halo)
            copy[...] = values
            return copy
        if np.ma.is_masked(values):
            raise ArgumentError("an Array has no mask; say what goes there with `.filled(value)`")
        values = np.asarray(values)
        return self.zeros(values.shape, values.dtype, halo).untracked_fill(values)

    def synchronize(self) -> None:
        """Wait for earlier launches. On the CPU, a launch has finished when it returns."""
