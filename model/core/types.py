"""Type aliases that the whole package shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

Number: TypeAlias = Any  # inside a kernel: a float, in the precision of the arrays

#: Anything that `Field.set` takes: a number, a NumPy or CuPy array, an `Array` or `Field`, a
#: function of `(x, y)` or `(x, y, z)`, or an `xarray.DataArray`. It is `Any` to the type checker,
#: because a model replaces such an argument by a `Field` under the same name.
FieldLike: TypeAlias = Any

#: What a closure or a forcing reads: a named tuple of the model's fields, forcing and constants.
State: TypeAlias = Any
