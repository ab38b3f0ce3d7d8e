"""Arrays, kernels and launches: how work runs on a CPU or a GPU.

This package knows nothing of derivatives. Its folders are layers, and each imports only those
before it: `core`, `compiler`, `memory`, `backends`, `arrays`, `runtime`, `ops`, `programs` and
`distributed`. The other packages use only the names below and those in `extend`.
"""

if __name__ != "undertow.kernels":
    raise ImportError(f"import this package as `undertow.kernels`, not `{__name__}`")

from . import ops, released_paths  # noqa: F401
from .arrays.architectures import CPU, CUDA
from .arrays.array import Architecture, Array
from .compiler.frontend.intrinsics import atomic_add, index, linear_index
from .core.errors import KernelError
from .core.ranges import KernelParameters, OffsetStaticSize
from .distributed.architecture import Distributed
from .programs.program import program
from .runtime.kernel import kernel
from .runtime.launch import configure_kernel, launch
from .runtime.timing import profile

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
    "profile",
    "program",
]
