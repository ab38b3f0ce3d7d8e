"""Comparing the contents of two buffers, without moving them to the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from undertow.kernels.arrays.architectures import architecture_of
from undertow.kernels.arrays.array import Array
from undertow.kernels.compiler.frontend.intrinsics import atomic_add, index
from undertow.kernels.core.layout import layout_of
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.runtime.kernel import kernel


@kernel
def count_differences(count: Any, a: Any, b: Any) -> None:
    """Count the cells in which two arrays differ."""
    atomic_add(count, (), a[index()] != b[index()])


def have_same_bytes(a: Buffer, b: Buffer) -> bool:
    """Return whether two buffers of the same size and back end have the same contents."""
    arch, layout = architecture_of(a.backend), layout_of(np.dtype(np.uint8), (a.tag.nbytes,), (0,))
    x, y = (Array(arch, buffer, 0, layout) for buffer in (a, b))
    if a.backend.device is None:
        return np.array_equal(x.untracked_view(), y.untracked_view())
    count = arch.zeros((), np.int64)
    if launch := count_differences(arch).prepare(count, x, y, ndrange=layout.shape):
        launch.run()
    return not count.untracked_view()
