"""Passing arrays in GPU memory between MPI ranks."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from undertow.kernels.core.ranks import Ranks, Segment
from undertow.kernels.memory.storage import Block, bytes_at

from .device import Device


class Messenger:
    """The collective operations on one GPU's arrays.

    Halos go directly between GPUs if MPI is CUDA-aware, and otherwise through pinned memory. Sums
    always do, because Open MPI's non-blocking reductions do not take device memory. MPI knows
    nothing of streams, so each operation waits once for the GPU.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pinned: Block = None, 0
        self._pinned_bytes = 0

    def run(
        self,
        ranks: Ranks,
        segments: Sequence[Segment] | None,
        address: int,
        dtype: np.dtype[Any],
        size: int,
    ) -> None:
        """Exchange the segments of a contiguous array, or without any, sum it over the ranks."""
        device, nbytes = self._device, size * dtype.itemsize
        with device.lock:
            if segments is not None and ranks.is_cuda_aware:
                copy = device.allocate(nbytes)
                device.copy(copy.address, address, nbytes)
                views = [self._view(at, dtype, size) for at in (copy.address, address)]
                device.synchronize()
                ranks.swap(views[0], views[1], segments)
                return
            on_host = self._staging_area(nbytes)
            device.download(on_host, address, nbytes)
            cells = bytes_at(on_host, nbytes, self._pinned[0]).view(dtype)
            ranks.add(cells) if segments is None else ranks.swap(cells.copy(), cells, segments)
            if nbytes:
                # The next download is queued behind this copy, so it cannot overwrite the source.
                device.driver.upload_pinned(address, on_host, nbytes)

    def _view(self, address: int, dtype: np.dtype[Any], size: int) -> Any:
        interface = {"data": (address, False), "shape": (size,), "typestr": dtype.str, "version": 3}
        return self._device.driver.as_cupy(SimpleNamespace(__cuda_array_interface__=interface))

    def _staging_area(self, nbytes: int) -> int:
        """Return the address of pinned memory that holds at least this many bytes."""
        if nbytes >= self._pinned_bytes:
            self._device.synchronize()  # An upload may still be reading the old memory.
            self._pinned_bytes = 2 * nbytes + 1
            self._pinned = self._device.driver.allocate_pinned(self._pinned_bytes)
        return self._pinned[1]
