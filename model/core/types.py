"""Names for the kinds of NumPy array that setting up a model passes about."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
