"""NumPy's dispatch protocols, which route `np.sin(array)` and the like to launches.

A function that has no kernel runs in NumPy on read-only copies. That carries no gradient and cannot
be replayed, so there it is refused by name.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from undertow.kernels.arrays.array import Array
from undertow.kernels.compiler.frontend.library import NUMERIC
from undertow.kernels.core.errors import KernelError

from .elementwise import COMPOSITE_UFUNCS, elementwise
from .folds import REDUCIBLE
from .indexing import add_at
from .operands import arrays_among, as_arrays
from .reductions import reduction, running
from .table import FUNCTIONS, NoKernel

_ORDER = "index with `np.argsort(ad.stop_gradient(x))`"
_ADVICE = {
    name: advice
    for names, advice in {
        "sort partition median nanmedian percentile nanpercentile quantile nanquantile": _ORDER,
        "argsort nonzero argwhere flatnonzero unique digitize histogram allclose array_equal": (
            "give it `ad.stop_gradient(x)`, since its result needs no gradient"
        ),
        "convolve correlate": "add up shifted slices, or write a kernel",
        "cov corrcoef": "subtract the means, and use `@`",
        "polyval": "write the polynomial with `*` and `+`",
        "select choose piecewise": "use `np.where`",
        "delete compress extract": "index with a mask",
        "insert block": "use `np.concatenate`",
        "bincount": "use `np.add.at`",
        "meshgrid": "use `np.broadcast_arrays`",
        "kron cross": "use `np.einsum`",
        "pad": "use the mode 'constant', 'edge', 'wrap', 'reflect' or 'symmetric'",
    }.items()
    for name in names.split()
}
_USUAL_ADVICE = "write it as a kernel, or wrap it in `ad.custom_rule` or `ad.from_jax`"


def array_ufunc(
    array: Array, ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]
) -> Any:
    """Apply a ufunc to operands of which `array` is one."""
    (out, *more) = options.pop("out", (None,))
    is_elementwise = ufunc in NUMERIC or ufunc in COMPOSITE_UFUNCS
    if method == "__call__" and is_elementwise and not options:
        if out is inputs[0] and getattr(out, "_is_scalar", False):
            out = None
        result = elementwise(ufunc, inputs, array.arch, out)
        if out is None and isinstance(result, Array):
            result._is_scalar = not result.ndim
        return result
    implementation: Callable[..., Any] | None = None
    if method == "__call__":
        implementation = FUNCTIONS.get(ufunc)
    elif method in ("reduce", "accumulate") and ufunc in REDUCIBLE:
        implementation = functools.partial(reduction if method == "reduce" else running, ufunc)
        options = {"axis": 0} | options
    elif method == "outer" and is_elementwise:
        implementation = functools.partial(_outer, ufunc)
    elif method == "at" and ufunc is np.add and isinstance(inputs[0], Array):
        implementation = add_at
    name = f"np.{ufunc.__name__}" + (f".{method}" if method != "__call__" else "")
    options |= {} if out is None else {"out": (out, *more) if more else out}
    return _call(
        ufunc if method == "__call__" else getattr(ufunc, method),
        name,
        implementation,
        inputs,
        options,
    )


def _outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = as_arrays(a, b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b.reshape(b.shape))


def array_function(array: Array, function: Any, args: Any, options: dict[str, Any]) -> Any:
    """Apply a NumPy function that is not a ufunc to arguments of which `array` is one."""
    name = f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)
    return _call(function, name, FUNCTIONS.get(function), args, options)


_signature = functools.lru_cache(maxsize=512)(inspect.signature)


def _call(function: Any, name: str, implementation: Any, args: Any, options: dict[str, Any]) -> Any:
    """Run a call as launches if its implementation can take it, and otherwise in NumPy."""
    out, given = options.get("out"), {k: v for k, v in options.items() if k != "out"}
    try:
        if implementation is None:
            raise NoKernel(f"with `{'`, `'.join(given)}`" if given and function in NUMERIC else "")
        if not (operands := arrays_among((args, given))) or not isinstance(out, Array | None):
            raise NoKernel("with this `out`")
        try:
            _signature(implementation).bind(*args, **given)
        except TypeError as error:
            raise NoKernel(f"with these arguments ({error})") from None
        result = implementation(*args, **given)
    except NoKernel as variant:
        return _call_on_copies(function, f"`{name}` {variant}".strip(), args, options)
    if out is not None:
        if out.shape != result.shape:
            raise ValueError(f"a result of shape {result.shape} does not fit in {out.shape}")
        out[...] = result
        return out
    if isinstance(result, Array) and not result.ndim:
        result._is_scalar |= all(result.buffer is not operand.buffer for operand in operands)
    return result


def _call_on_copies(function: Any, name: str, args: Any, options: dict[str, Any]) -> Any:
    """Call a function in NumPy. The copies are read-only, so that a write fails and is not lost."""

    def to_numpy(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(to_numpy, value))
        if isinstance(value, Array):
            value = value._export("it")
            value.flags.writeable = False
        return value

    try:
        args, options = to_numpy(args), {key: to_numpy(value) for key, value in options.items()}
    except KernelError as error:
        advice = _ADVICE.get(function.__name__, _USUAL_ADVICE)
        raise type(error)(
            f"{name} has no kernel; instead, {advice}. If NumPy ran it, {error.cause}"
        ) from None
    return function(*args, **options)
