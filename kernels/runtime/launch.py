"""`configure_kernel` and `launch`: kernels over the static range that a workspec describes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from undertow.kernels.arrays.architectures import Architecture
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.ranges import CellMap, KernelParameters

from .kernel import ConfiguredKernel, Kernel
from .workspecs import resolve


def configure_kernel(
    arch: Architecture, grid: Any, workspec: Any, k: Kernel, **options: Any
) -> tuple[Callable[..., None], Any]:
    """Fix a kernel's range. Returns `(loop, worksize)`; `loop(*args)` launches it.

    `workspec` is "xyz", "xy", "xz" or "yz" on a grid, a size tuple, `KernelParameters`, or a list
    of these. The options are `location`, `exclude_periphery`, `reduced_dimensions` and
    `active_cells_map`. `worksize` is a tuple of sizes, or an `OffsetStaticSize` with offsets.
    """
    if not isinstance(k, Kernel):
        raise ArgumentError(f"{k!r} is not a kernel; decorate the function with @kernel")
    if isinstance(workspec, list):
        return _configure_each(arch, grid, workspec, k, options)
    work = resolve(grid, workspec, **options)
    loop = ConfiguredKernel(k, k(arch).arch, work)
    if isinstance(work, CellMap):
        return loop, (work.count,)
    return loop, work if any(work.offsets) or isinstance(workspec, KernelParameters) else work.size


def _configure_each(
    arch: Architecture, grid: Any, workspecs: list[Any], k: Kernel, options: dict[str, Any]
) -> tuple[Callable[..., None], Any]:
    if any(isinstance(entry, int) for entry in workspecs):
        raise ArgumentError(f"a list holds whole workspecs; for one size, write {tuple(workspecs)}")
    if options.get("active_cells_map") is not None and len(workspecs) > 1:
        raise ArgumentError("active_cells_map cannot be combined with a list of workspecs")
    configured = [configure_kernel(arch, grid, entry, k, **options) for entry in workspecs]

    def loop_over_each(*args: Any) -> None:
        # Refuse before the first runs, so that a bad range leaves no work half done.
        for loop, _ in configured:
            if isinstance(loop, ConfiguredKernel):
                loop.prepare(*args)
        for loop, _ in configured:
            loop(*args)

    return loop_over_each, [worksize for _, worksize in configured]


def launch(
    arch: Architecture, grid: Any, workspec: Any, k: Kernel, *args: Any, **options: Any
) -> None:
    """Run a kernel over a workspec; see `configure_kernel`."""
    configure_kernel(arch, grid, workspec, k, **options)[0](*args)
