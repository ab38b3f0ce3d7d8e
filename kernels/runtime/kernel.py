"""The `@kernel` decorator, and kernels that are configured for an architecture."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from undertow.kernels.arrays.architectures import CPU
from undertow.kernels.arrays.array import Architecture
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.ranges import WorkRange, as_box, as_integers
from undertow.kernels.core.types import ShapeLike

from .dispatch import Configuration, cached_fast_paths, prepare
from .fast_path import FastPath
from .recorder import Launch


class Kernel:
    """A function that describes one work item. Call it with an architecture to configure it."""

    def __init__(self, function: Callable[..., None]) -> None:
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"@kernel goes on a plain Python function, not on {function!r}")
        self.py_func = function
        functools.update_wrapper(self, function)

    def __call__(
        self,
        arch: Architecture,
        workgroup: ShapeLike | None = None,
        ndrange: Any = None,
        *extra: Any,
    ) -> ConfiguredKernel:
        """Configure the kernel for an architecture, and perhaps a static range. See `kernel`."""
        if extra or not isinstance(arch, Architecture):
            name = self.py_func.__name__
            raise ArgumentError(
                f"a kernel is configured with an architecture first: `{name}(CPU())(*args, "
                f"ndrange=...)`, or `launch(arch, grid, workspec, {name}, *args)`"
            )
        sizes = None if workgroup is None else as_integers(workgroup, "a workgroup")
        if sizes is not None and min(sizes, default=0) < 1:
            raise ArgumentError(f"a workgroup needs sizes of 1 or more, not {workgroup!r}")
        work, arch = None if ndrange is None else as_box(ndrange), arch.local
        return ConfiguredKernel(self, arch, work, None if isinstance(arch, CPU) else sizes)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def __repr__(self) -> str:
        return f"<kernel {self.py_func.__name__}>"


def kernel(function: Callable[..., None]) -> Kernel:
    """Turn a function that describes one work item into a kernel.

    Inside the function, `index()` says which work item is running. It writes its results to arrays
    and returns nothing. It may call plain Python functions, which are inlined. It is compiled at
    its first launch, and every launch is differentiable.

    Parameters
    ----------
    function : function
        A plain Python function in the kernel language. Its arguments may be arrays, numbers,
        functions, and structs of these.

    Returns
    -------
    Kernel
        Pass it to `launch` or `configure_kernel`, or call it as `k(arch, workgroup=None,
        ndrange=None)` to get a function that launches it. With an `ndrange` the range is static, so
        it is compiled in. Without one it is dynamic, and each launch gives `ndrange=...`.
        `workgroup` is the shape of a block on a GPU, and has no effect on the CPU.

    Examples
    --------
    >>> from undertow.kernels import CPU, index, kernel
    >>> @kernel
    ... def square(out, x):
    ...     i = index()
    ...     out[i] = x[i] ** 2
    >>> arch = CPU()
    >>> out, x = arch.zeros(3), arch.array([1.0, 2.0, 3.0])
    >>> square(arch)(out, x, ndrange=3)
    >>> out.to_numpy()
    array([1., 4., 9.])
    """
    return Kernel(function)


class ConfiguredKernel:
    """A kernel that is bound to an architecture, and perhaps to a static range."""

    def __init__(
        self,
        kernel: Kernel,
        arch: Architecture,
        static_range: WorkRange | None,
        workgroup: tuple[int, ...] | None = None,
    ) -> None:
        self.kernel, self.arch = kernel, arch
        self.static_range, self.workgroup = static_range, workgroup
        self._fast_paths = self._fast_paths_for(static_range) if static_range else []

    def __call__(self, *args: Any, ndrange: Any = None) -> None:
        """Launch the kernel with these arguments. A dynamic range needs `ndrange`."""
        function = self.kernel.py_func
        is_static = ndrange is None and self.static_range
        for fast_path in (
            self._fast_paths if is_static else self._fast_paths_for(self._range_for(ndrange))
        ):
            if fast_path(function, self.arch, args):
                return
        if launch := self.prepare(*args, ndrange=ndrange):
            launch.submit()

    def __reduce__(self) -> tuple[Any, ...]:
        return ConfiguredKernel, (self.kernel, self.arch, self.static_range, self.workgroup)

    def prepare(self, *args: Any, ndrange: Any = None) -> Launch | None:
        """Check the arguments and return the launch without running it, or None if it is empty."""
        configuration = self._configuration(work := self._range_for(ndrange))
        fast_paths = self._fast_paths if self.static_range else self._fast_paths_for(work)
        return prepare(self.kernel.py_func, self.arch, configuration, args, fast_paths)

    def _configuration(self, work: WorkRange) -> Configuration:
        return Configuration(work, self.static_range is not None, self.arch.backend, self.workgroup)

    def _fast_paths_for(self, work: WorkRange) -> list[FastPath]:
        return cached_fast_paths(self.kernel.py_func, *self._configuration(work))

    def _range_for(self, ndrange: Any) -> WorkRange:
        name, static = self.kernel.py_func.__name__, self.static_range
        work = static if ndrange is None else as_box(ndrange)
        if work is None:
            cause = "its range is dynamic, so each call needs `ndrange=...`"
            raise ArgumentError(cause, kernel=name)
        if static is not None and work is not static and work != static:
            cause = f"its range was fixed when it was configured, so it cannot run over {ndrange}"
            raise ArgumentError(cause, kernel=name)
        return work
