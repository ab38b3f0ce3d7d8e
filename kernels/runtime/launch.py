"""`configure_kernel` and `launch`, which run a kernel over the static range of a workspec."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from undertow.kernels.arrays.array import Architecture
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.ranges import CellMap, KernelParameters, as_box

from .dispatch import cached_fast_paths
from .kernel import ConfiguredKernel, Kernel
from .workspecs import resolve


def configure_kernel(
    arch: Architecture, grid: Any, workspec: Any, k: Kernel, **options: Any
) -> tuple[Callable[..., None], Any]:
    """Fix the range of a kernel, and return a function that launches it.

    The bounds, offsets and strides are compiled in. Configure once and call the result many times,
    to save the cost of working out the range that `launch` pays at each call.

    Parameters
    ----------
    arch : Architecture
        Where the kernel runs.
    grid : object or None
        Anything that has `shape` and `topology`. Only a named workspec needs one.
    workspec : str, tuple of int, KernelParameters or list
        The indices to visit: "xyz", "xy", "xz" or "yz" for those axes of the grid; a size for each
        axis, in array order; `KernelParameters`, for a range with offsets; or a list of these, to
        visit each in turn.
    k : Kernel
        A function that is decorated with `@kernel`.
    **options
        The options under "Other Parameters". The first three need a named workspec.

    Returns
    -------
    loop : callable
        `loop(*args)` launches the kernel with those arguments.
    worksize : tuple of int or OffsetStaticSize
        The size of the range, or the range itself if it has offsets or came from
        `KernelParameters`. For a list of workspecs it is a list.

    Other Parameters
    ----------------
    location : tuple of str, optional
        "center" or "face" for each axis of the grid.
    exclude_periphery : bool, default False
        Skip index 0, the wall, on each bounded axis whose location is a face. With no `location`,
        skip it on every bounded axis.
    reduced_dimensions : tuple of int or str, default ()
        Visit only index 0 along these axes of the grid, given as numbers or as "z", "y" or "x".
    active_cells_map : array of int, optional
        Visit only these distinct cells. Its shape is `(n, ndim)`, as from `np.argwhere`.

    Examples
    --------
    >>> from undertow.kernels import CPU, KernelParameters, configure_kernel, index, kernel
    >>> @kernel
    ... def number(a):
    ...     a[index()] = index()
    >>> loop, worksize = configure_kernel(CPU(), None, KernelParameters(range(-1, 3)), number)
    >>> a = CPU().zeros(2, halo=1)
    >>> loop(a)
    >>> a.to_numpy(halo=True)
    array([-1.,  0.,  1.,  2.])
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
        # Check every launch before running any, so that a bad range leaves no work half done.
        for loop, _ in configured:
            if isinstance(loop, ConfiguredKernel):
                loop.prepare(*args)
        for loop, _ in configured:
            loop(*args)

    return loop_over_each, [worksize for _, worksize in configured]


def launch(
    arch: Architecture, grid: Any, workspec: Any, k: Kernel, *args: Any, **options: Any
) -> None:
    """Run a kernel over a workspec, as `launch!` does in Oceananigans.

    Parameters
    ----------
    arch : Architecture
        Where the kernel runs.
    grid : object or None
        Anything that has `shape` and `topology`. Only a named workspec needs one.
    workspec : str, tuple of int, KernelParameters or list
        The indices to visit: "xyz", "xy", "xz" or "yz" for those axes of the grid; a size for each
        axis, in array order; `KernelParameters`, for a range with offsets; or a list of these, to
        visit each in turn.
    k : Kernel
        A function that is decorated with `@kernel`.
    *args
        The kernel's arguments: arrays, numbers, functions, and structs of these. NumPy and CuPy
        arrays are used in place.
    **options
        `location`, `exclude_periphery`, `reduced_dimensions` and `active_cells_map`, as for
        `configure_kernel`.

    Raises
    ------
    KernelError
        If the kernel cannot be compiled, would index outside an array, or has a race.

    Examples
    --------
    >>> from undertow.kernels import CPU, index, kernel, launch
    >>> @kernel
    ... def difference(out, c):
    ...     i = index()
    ...     out[i] = c[i] - c[i - 1]
    >>> out, c = CPU().zeros(3), CPU().array([1.0, 4.0, 9.0], halo=1)
    >>> launch(CPU(), None, (3,), difference, out, c)
    >>> out.to_numpy()
    array([1., 3., 5.])
    """
    is_plain = type(k) is Kernel and isinstance(arch, Architecture) and type(workspec) is not list
    if is_plain and not options:  # a repeated launch has no need to configure the kernel again
        work = resolve(grid, workspec) if isinstance(workspec, str) else as_box(workspec)
        function, local = k.py_func, arch.local
        for fast_path in cached_fast_paths(function, work, True, local.backend, None):
            if fast_path(function, local, args):
                return
    configure_kernel(arch, grid, workspec, k, **options)[0](*args)
