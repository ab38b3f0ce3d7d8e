"""Assignment and elementwise arithmetic on `Array` objects, with NumPy's rules.

One kernel with a dynamic range serves every operation, which it takes as an argument.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from undertow.kernels.arrays.architectures import architecture_of, borrow, choose_architecture
from undertow.kernels.arrays.array import Architecture, Array
from undertow.kernels.arrays.external import ExternalArray
from undertow.kernels.arrays.overlap import overlap
from undertow.kernels.compiler.frontend.intrinsics import index
from undertow.kernels.core.layout import layout_of
from undertow.kernels.runtime.kernel import kernel

from .operands import arrays_among, as_arrays, shared_architecture
from .table import NoKernel, implements, xp


def own_cell(array: Any) -> Any:
    """Return the index of this work item's cell in an array, which may be 0-d."""
    return index() if array.ndim else ()


def own_value(operand: Any) -> Any:
    """Return this work item's value of an operand, which may be a number."""
    return operand[index()] if operand.ndim else operand


@kernel
def apply_elementwise(function: Any, out: Any, *operands: Any) -> None:
    """Set each cell of `out` to `function` of the operands' values there."""
    out[own_cell(out)] = function(*[own_value(operand) for operand in operands])


def _identity(x: Any) -> Any:
    return x


def _power(exponent: int) -> Callable[[Any], Any]:
    return lambda x: x**exponent


def _log_add_exp(x: Any, y: Any) -> Any:
    if x == y and math.isinf(x):
        return x
    # Each side is smooth where they meet, so that derivatives of any order are right there.
    return x + np.log1p(np.exp(y - x)) if x > y else y + np.log1p(np.exp(x - y))


#: The ufuncs that the kernel language lacks, written in it.
COMPOSITE_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.conjugate: _identity,
    np.heaviside: lambda x, middle: middle if x == 0 else x if math.isnan(x) else float(x > 0),
    np.logaddexp: _log_add_exp,
    np.signbit: lambda x: math.copysign(1.0, x) < 0,
}


def is_operand(value: Any) -> bool:
    """Return whether arithmetic with an `Array` accepts this value."""
    return isinstance(value, Array | ExternalArray | np.generic | int | float | list | tuple)


def _as_array(value: Any, arch: Architecture) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, ExternalArray) and value.dtype.isnative:
        return borrow(value)
    return as_arrays(value)[0] if arrays_among(value) else arch.array(value)


def broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    """Return a view of an array that is broadcast to a shape."""
    if array.shape == shape or not array.ndim:
        return array
    return array.view_of(np.broadcast_to(array.outline, shape))


def _launch(function: Any, out: Array, operands: Sequence[Any], arch: Architecture) -> None:
    """Set `out[...] = function(*operands)`, as if every operand were read before any write."""
    ready = []
    for operand in operands:
        if isinstance(operand, Array):
            same = operand.offset == out.offset and operand.layout.same_cells(out.layout)
            if overlap(operand, out) and not (same and operand.buffer is out.buffer):
                operand = arch.array(operand)
            operand = broadcast(operand, out.shape)
        ready.append(operand)
    apply_elementwise(arch)(function, out, *ready, ndrange=out.shape or 1)


def apply(function: Any, out: Array, inputs: Sequence[Any]) -> Array:
    """Set `out[...] = function(*inputs)` for a function in the kernel language. Return `out`."""
    operands = _operands(inputs, out.arch.local)
    _launch(function, out, operands, choose_architecture([out, *operands], out.arch))
    return out


def _operands(values: Sequence[Any], arch: Architecture) -> list[Any]:
    numbers = int | float | np.floating | np.integer | np.bool_
    return [value if isinstance(value, numbers) else _as_array(value, arch) for value in values]


def _promotes_as(operand: Any) -> Any:
    """Return an operand's dtype, or `float` or `int` if it is weakly typed as in NumPy 2."""
    if type(operand) in (int, float):
        return type(operand)
    if isinstance(operand, Array):
        return type(operand.dtype.type(0).item()) if operand.layout.kind.weak else operand.dtype
    return np.result_type(operand)


def assign(target: Array, values: Any, arch: Architecture | None = None) -> None:
    """Set `target[...] = values`, with NumPy's broadcasting and conversions."""
    (source,) = _operands([values], target.arch)
    while isinstance(source, Array) and source.ndim > target.ndim and source.shape[0] == 1:
        source = source.view_of(source.outline[0, ...])
    if isinstance(source, Array) and source.shape != target.shape:
        np.broadcast_to(source.outline, target.shape)  # raises if the shapes do not fit
    arch = arch or choose_architecture([target, source], target.arch)
    _launch(_CONVERSIONS[target.dtype.kind], target, [source], arch)


def fill_untracked(target: Array, source: Array, add: bool) -> None:
    """Copy or add one GPU array to another of the same shape, unseen by any recorder."""
    operation = (np.add, target, target) if add else (_CONVERSIONS[target.dtype.kind], target)
    loop = apply_elementwise(architecture_of(target.buffer.backend))
    if launch := loop.prepare(*operation, source, ndrange=target.shape or 1):
        launch.run()


_CONVERSIONS = {"f": _identity, "b": bool, "i": int, "u": int}


def elementwise(function: Any, inputs: Sequence[Any], arch: Architecture, out: Any) -> Any:
    """Apply a ufunc, `np.where` or `np.clip`, and return `out` or else a new array."""
    if not all(map(is_operand, inputs)):
        return NotImplemented
    operands = _operands(inputs, arch)
    arch = choose_architecture([out, *operands], out.arch if isinstance(out, Array) else arch)
    kinds = list(map(_promotes_as, operands))
    if isinstance(function, np.ufunc):
        *computed_as, dtype = function.resolve_dtypes((*kinds, None))
    else:
        chosen = kinds[1:] if function is np.where else kinds
        dtype = np.result_type(*(k if isinstance(k, np.dtype) else k() for k in chosen))
        computed_as = [dtype] * len(operands)
    # A kernel computes float32 with an integer in float32, whereas NumPy widens it to float64.
    if any(isinstance(kind, np.dtype) and kind.kind in "iu" for kind in kinds):
        operands = [
            x.astype(wide) if getattr(x, "dtype", None) == np.float32 != wide else x
            for x, wide in zip(operands, computed_as, strict=True)
        ]
    shapes = {getattr(x, "shape", ()) for x in (*operands, out)} - {()}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    if function is np.power and type(inputs[1]) in (int, float) and dtype == operands[0].dtype:
        function, operands = _with_constant_exponent(operands, inputs[1], dtype)
    elif function in (np.floor, np.ceil, np.trunc) and dtype.kind != "f":
        function = _identity
    function = COMPOSITE_UFUNCS.get(function, function)

    if out is None:
        all_weak = not any(isinstance(kind, np.dtype) and kind.kind != "b" for kind in kinds)
        weak = all_weak and dtype.kind in "fi" and not shape
        out = Array.allocate(
            arch, layout_of(dtype, shape, (0,) * len(shape), weak=weak), zeroed=False
        )
    elif shape != out.shape:
        raise ValueError(f"a result of shape {shape} does not fit in an array of shape {out.shape}")
    _launch(function, _as_array(out, arch), operands, arch)
    return out


def _with_constant_exponent(
    operands: list[Any], exponent: float, dtype: np.dtype[Any]
) -> tuple[Any, list[Any]]:
    """Choose the function for a power. Small powers compile to products, far cheaper than `pow`."""
    if exponent == 0.5:
        return np.sqrt, operands[:1]
    if exponent in range(-4, 5) and dtype.kind == "f":
        return _power(int(exponent)), operands[:1]
    return np.power, operands


def _select(function: Any, *inputs: Any) -> Any:
    result = elementwise(function, inputs, shared_architecture(arrays_among(inputs)), None)
    if result is NotImplemented:
        raise NoKernel("with arguments of these types")
    return result


@implements("where")
def _where(condition: Any, x: Any, y: Any) -> Any:
    return _select(np.where, condition, x, y)


@implements("clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    if low is None:
        return a[...].copy() if high is None else np.minimum(a, high)
    return np.maximum(a, low) if high is None else _select(np.clip, a, low, high)


@implements("round", "around")
def _round(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind != "f" and decimals >= 0:
        return a[...].copy()
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
    return rounded.astype(a.dtype, copy=False)


@implements("nan_to_num")
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        return x[...].copy()
    largest = float(np.finfo(x.dtype).max)
    ends = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return apply(_finite, xp.zeros_like(x), [x, nan, *ends])


def _finite(x: Any, nan: Any, high: Any, low: Any) -> Any:
    return x if math.isfinite(x) else high if x > 0 else low if x < 0 else nan


@implements("real")
def _real(val: Array) -> Array:
    return val[...]
