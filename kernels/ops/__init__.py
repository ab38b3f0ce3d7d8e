"""NumPy's operations on `Array` objects, implemented as launches so that they differentiate.

The kernels are few: one each for elementwise work, reductions, whole sums, running totals,
indexing, searching and matrix products. Everything else is built from those and from views, and is
entered in `table`. Importing this package installs the operations on `Array`. It may import
`runtime` and every folder that `runtime` may.
"""

from undertow.kernels.arrays.architectures import choose_architecture
from undertow.kernels.arrays.array import Architecture, Array

from . import calculus, elementwise, indexing, numpy_dispatch, products, reductions, shapes  # noqa: F401


class _Operations:
    assign = staticmethod(elementwise.assign)
    fill_untracked = staticmethod(elementwise.fill_untracked)
    is_operand = staticmethod(elementwise.is_operand)
    sum = staticmethod(reductions.plain_sum)
    gather = staticmethod(indexing.gather)
    scatter = staticmethod(indexing.scatter)
    array_ufunc = staticmethod(numpy_dispatch.array_ufunc)
    array_function = staticmethod(numpy_dispatch.array_function)

    def architecture_for(self, array: Array) -> Architecture:
        return choose_architecture([array], array.arch)


Array._operations = _Operations()
