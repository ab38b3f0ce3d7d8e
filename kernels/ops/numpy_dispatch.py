"""NumPy's dispatch protocols, which route `np.sin(array)` and the like to launches.

A function that has no kernel runs in NumPy on read-only copies, so it carries no gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from undertow.kernels.arrays.array import Array
from undertow.kernels.compiler.frontend.library import NUMERIC

from .elementwise import elementwise


def array_ufunc(
    array: Array, ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]
) -> Any:
    """Apply a ufunc to operands of which `array` is one."""
    (out,) = options.pop("out", (None,))
    if method != "__call__" or options or ufunc not in NUMERIC:
        return _call_on_copies(getattr(ufunc, method), inputs, options, out)
    if out is inputs[0] and getattr(out, "_is_scalar", False):
        out = None
    result = elementwise(ufunc, inputs, array.arch, out)
    if out is None and isinstance(result, Array):
        result._is_scalar = not result.ndim
    return result


def array_function(array: Array, function: Any, args: Any, options: dict[str, Any]) -> Any:
    """Apply a NumPy function that is not a ufunc to arguments of which `array` is one."""
    if function in (np.where, np.clip) and sum(a is not None for a in args) == len(args) == 3:
        return elementwise(function, args, array.arch, options.get("out"))
    if function in (np.copy, np.ravel, np.reshape, np.transpose) and not options:
        return getattr(array, function.__name__)(*args[1:])
    if function in (np.sum, np.mean) and options.keys() <= {"axis", "keepdims"}:
        return getattr(array, function.__name__)(*args[1:], **options)
    if function in (np.shape, np.ndim, np.size, np.zeros_like, np.ones_like):
        return function(np.broadcast_to(array.dtype.type(0), array.shape), *args[1:], **options)
    return _call_on_copies(function, args, options, options.pop("out", None))


def _call_on_copies(
    function: Callable[..., Any], args: Any, options: dict[str, Any], out: Any
) -> Any:
    """Call a function in NumPy. The copies are read-only, so that a write fails and is not lost."""

    def to_numpy(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(to_numpy, value))
        if isinstance(value, Array):
            value = value._export(f"`np.{function.__name__}`")
            value.flags.writeable = False
        return value

    options |= {} if out is None else {"out": out}
    return function(*to_numpy(args), **{name: to_numpy(value) for name, value in options.items()})
