"""The module paths of release 0.1.0, which its pickles name. New code should not use them."""

from undertow.kernels.core.aliases import alias_module

from .arrays.architectures import CPU, CUDA
from .arrays.array import Architecture, Array, _unpickle
from .compiler.frontend.intrinsics import atomic_add, index, linear_index
from .core.errors import KernelError
from .core.ranges import CellMap, KernelParameters, OffsetStaticSize
from .core.ranks import Ranks
from .distributed.architecture import Distributed
from .runtime.kernel import ConfiguredKernel, kernel
from .runtime.launch import configure_kernel, launch

alias_module("kernels.architectures", Architecture=Architecture, CPU=CPU, CUDA=CUDA)
alias_module("kernels.array", Array=Array, _unpickle=_unpickle)
alias_module("kernels.definition", Loop=ConfiguredKernel, kernel=kernel)
alias_module("kernels.errors", KernelError=KernelError)
alias_module("kernels.intrinsics", atomic_add=atomic_add, index=index, linear_index=linear_index)
alias_module("kernels.launching", configure_kernel=configure_kernel, launch=launch)
alias_module("kernels.parallel.distributed", Distributed=Distributed)
alias_module("kernels.parallel.ranks", Ranks=Ranks)
alias_module(
    "kernels.ranges",
    CellMap=CellMap,
    KernelParameters=KernelParameters,
    OffsetStaticSize=OffsetStaticSize,
)
