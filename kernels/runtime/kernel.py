"""`@kernel`, and kernels configured for an architecture."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from undertow.kernels.arrays.architectures import CPU, Architecture
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.ranges import WorkRange, as_box, integers

from .dispatch import Configuration, prepare, shortcuts
from .fast_path import Shortcut
from .plan import Launch


class Kernel:
    """A function that describes one work item. Configure it to launch it."""

    def __init__(self, function: Callable[..., None]) -> None:
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"@kernel goes on a plain Python function, not on {function!r}")
        self.py_func = function
        functools.update_wrapper(self, function)

    def __call__(
        self, arch: Architecture, workgroup: Any = None, ndrange: Any = None, *extra: Any
    ) -> ConfiguredKernel:
        """Configure for `arch`. With an `ndrange`, the range is static: it is compiled in.

        On a GPU, `workgroup` is the shape of a block. The CPU cuts a range into tiles by itself.
        """
        if extra or not isinstance(arch, Architecture):
            name = self.py_func.__name__
            raise ArgumentError(
                f"a kernel is configured with an architecture first: `{name}(CPU())(*args, "
                f"ndrange=...)`, or `launch(arch, grid, workspec, {name}, *args)`"
            )
        sizes = None if workgroup is None else integers(workgroup, "a workgroup")
        if sizes is not None and min(sizes, default=0) < 1:
            raise ArgumentError(f"a workgroup needs sizes of 1 or more, not {workgroup!r}")
        work, arch = None if ndrange is None else as_box(ndrange), arch.local
        return ConfiguredKernel(self, arch, work, None if isinstance(arch, CPU) else sizes)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    def __repr__(self) -> str:
        return f"<kernel {self.py_func.__name__}>"


def kernel(function: Callable[..., None]) -> Kernel:
    """Make a function into a kernel. Inside it, `index()` says which work item this is."""
    return Kernel(function)


class ConfiguredKernel:
    """A configured kernel. Call it with the kernel's arguments, and `ndrange` if it is dynamic."""

    def __init__(
        self,
        kernel: Kernel,
        arch: Architecture,
        static_range: WorkRange | None,
        workgroup: tuple[int, ...] | None = None,
    ) -> None:
        self.kernel, self.arch = kernel, arch
        self.static_range, self.workgroup = static_range, workgroup
        self._shortcuts = self._known(static_range) if static_range else []

    def __call__(self, *args: Any, ndrange: Any = None) -> None:
        function = self.kernel.py_func
        is_plain = ndrange is None and self.static_range
        for shortcut in self._shortcuts if is_plain else self._known(self._work(ndrange)):
            if shortcut(function, self.arch, args):
                return
        if launch := self.prepare(*args, ndrange=ndrange):
            launch.submit()

    def __reduce__(self) -> tuple[Any, ...]:
        return ConfiguredKernel, (self.kernel, self.arch, self.static_range, self.workgroup)

    def prepare(self, *args: Any, ndrange: Any = None) -> Launch | None:
        configuration = self._configuration(work := self._work(ndrange))
        known = self._shortcuts if self.static_range else self._known(work)
        return prepare(self.kernel.py_func, self.arch, configuration, args, known)

    def _configuration(self, work: WorkRange) -> Configuration:
        return Configuration(work, self.static_range is not None, self.arch.backend, self.workgroup)

    def _known(self, work: WorkRange) -> list[Shortcut]:
        return shortcuts(self.kernel.py_func, self._configuration(work))

    def _work(self, ndrange: Any) -> WorkRange:
        name, static = self.kernel.py_func.__name__, self.static_range
        work = static if ndrange is None else as_box(ndrange)
        if work is None:
            cause = "its range is dynamic, so each call needs `ndrange=...`"
            raise ArgumentError(cause, kernel=name)
        if static is not None and work is not static and work != static:
            cause = f"its range was fixed when it was configured, so it cannot run over {ndrange}"
            raise ArgumentError(cause, kernel=name)
        return work
