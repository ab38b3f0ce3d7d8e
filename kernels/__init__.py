"""How work runs: arrays, ranges, launches and the kernel compiler."""

if __name__ != "undertow.kernels":
    raise ImportError(f"import this package as `undertow.kernels`, not `{__name__}`")

from . import released_paths  # noqa: F401
from .arrays.architectures import CPU, CUDA, Architecture
from .arrays.array import Array
from .compiler.frontend.intrinsics import atomic_add, index, linear_index
from .core.errors import KernelError
from .core.ranges import KernelParameters, OffsetStaticSize
from .distributed.architecture import Distributed
from .programs.program import program
from .runtime.kernel import kernel
from .runtime.launch import configure_kernel, launch

__all__ = [
    "CPU",
    "CUDA",
    "Architecture",
    "Array",
    "Distributed",
    "KernelError",
    "KernelParameters",
    "OffsetStaticSize",
    "atomic_add",
    "configure_kernel",
    "index",
    "kernel",
    "launch",
    "linear_index",
    "program",
]
