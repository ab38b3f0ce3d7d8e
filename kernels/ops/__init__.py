"""NumPy's operations on `Array` objects, implemented as launches so that they differentiate.

Importing this package installs them on `Array`. It may import `runtime` and every folder that
`runtime` may.
"""

from undertow.kernels.arrays.architectures import choose_architecture
from undertow.kernels.arrays.array import Architecture, Array

from . import elementwise, numpy_dispatch, reductions


class _Operations:
    assign = staticmethod(elementwise.assign)
    fill_untracked = staticmethod(elementwise.fill_untracked)
    is_operand = staticmethod(elementwise.is_operand)
    sum = staticmethod(reductions.sum_array)
    array_ufunc = staticmethod(numpy_dispatch.array_ufunc)
    array_function = staticmethod(numpy_dispatch.array_function)

    def architecture_for(self, array: Array) -> Architecture:
        return choose_architecture([array], array.arch)


Array._operations = _Operations()
