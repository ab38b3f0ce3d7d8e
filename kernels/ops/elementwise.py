"""Host operations on `Array`s, as launches over dynamic ranges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from undertow.kernels.arrays.architectures import Architecture, architecture_of, preferred
from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.borrowed import BareArray
from undertow.kernels.arrays.overlap import overlap
from undertow.kernels.arrays.sharding import refusal
from undertow.kernels.compiler.frontend.intrinsics import atomic_add, index
from undertow.kernels.compiler.frontend.library import NUMERIC
from undertow.kernels.core.layout import layout_of
from undertow.kernels.memory.buffers import Buffer
from undertow.kernels.runtime.kernel import kernel


def _here(array: Any) -> Any:
    return index() if array.ndim else ()


def _value(operand: Any) -> Any:
    return operand[index()] if operand.ndim else operand


@kernel
def apply_elementwise(function: Any, out: Any, *operands: Any) -> None:
    out[_here(out)] = function(*[_value(operand) for operand in operands])


@kernel
def add_up(total: Any, terms: Any) -> None:
    atomic_add(total, _here(total), _value(terms))


@kernel
def count_differences(count: Any, a: Any, b: Any) -> None:
    atomic_add(count, (), a[index()] != b[index()])


def _identity(x: Any) -> Any:
    return x


def _power(exponent: int) -> Callable[[Any], Any]:
    return lambda x: x**exponent


def supports(ufunc: Any) -> bool:
    return ufunc in NUMERIC


def is_operand(value: Any) -> bool:
    return isinstance(value, Array | BareArray | np.generic | int | float | list | tuple)


def _as_array(value: Any, arch: Architecture) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, BareArray) and value.dtype.isnative:
        return Array.borrow(value)
    return arch.array(value)


def _broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape == shape or not array.ndim:
        return array
    return array.view_of(np.broadcast_to(array.outline, shape))


def _launch(function: Any, out: Array, operands: Sequence[Any], arch: Architecture) -> None:
    """`out[...] = function(*operands)`, as if every operand were read before any write."""
    ready = []
    for operand in operands:
        if isinstance(operand, Array):
            same = operand.offset == out.offset and operand.layout.same_cells(out.layout)
            if overlap(operand, out) and not (same and operand.buffer is out.buffer):
                operand = arch.array(operand)
            operand = _broadcast(operand, out.shape)
        ready.append(operand)
    apply_elementwise(arch)(function, out, *ready, ndrange=out.shape or 1)


def _operands(values: Sequence[Any], arch: Architecture) -> list[Any]:
    numbers = int | float | np.floating | np.integer | np.bool_
    return [value if isinstance(value, numbers) else _as_array(value, arch) for value in values]


def _promotes_as(operand: Any) -> Any:
    """The dtype of an operand, or `float` or `int` for one that yields as in NumPy 2."""
    if type(operand) in (int, float):
        return type(operand)
    if isinstance(operand, Array):
        return type(operand.dtype.type(0).item()) if operand.layout.kind.weak else operand.dtype
    return np.result_type(operand)


def assign(target: Array, values: Any, arch: Architecture | None = None) -> None:
    (source,) = _operands([values], target.arch)
    while isinstance(source, Array) and source.ndim > target.ndim and source.shape[0] == 1:
        source = source.view_of(source.outline[0, ...])
    if isinstance(source, Array) and source.shape != target.shape:
        np.broadcast_to(source.outline, target.shape)  # raises if the shapes do not fit
    arch = arch or preferred([target, source], target.arch)
    _launch(_CONVERSIONS[target.dtype.kind], target, [source], arch)


def fill_untracked(target: Array, source: Array, add: bool) -> None:
    """For two arrays of one shape, on one GPU."""
    operation = (np.add, target, target) if add else (_CONVERSIONS[target.dtype.kind], target)
    loop = apply_elementwise(architecture_of(target.buffer.backend))
    if launch := loop.prepare(*operation, source, ndrange=target.shape or 1):
        launch.run()


def have_same_bytes(a: Buffer, b: Buffer) -> bool:
    """For two buffers of one size, in one back end."""
    arch, layout = architecture_of(a.backend), layout_of(np.dtype(np.uint8), (a.tag.nbytes,), (0,))
    x, y = (Array(arch, buffer, 0, layout) for buffer in (a, b))
    if a.backend.device is None:
        return np.array_equal(x.untracked_view(), y.untracked_view())
    count = arch.zeros((), np.int64)
    if launch := count_differences(arch).prepare(count, x, y, ndrange=layout.shape):
        launch.run()
    return not count.untracked_view()


_CONVERSIONS = {"f": _identity, "b": bool, "i": int, "u": int}


def elementwise(function: Any, inputs: Sequence[Any], arch: Architecture, out: Any) -> Any:
    if not all(map(is_operand, inputs)):
        return NotImplemented
    operands = _operands(inputs, arch)
    arch = preferred([out, *operands], out.arch if isinstance(out, Array) else arch)
    kinds = list(map(_promotes_as, operands))
    if isinstance(function, np.ufunc):
        *computed_as, dtype = function.resolve_dtypes((*kinds, None))
    else:
        chosen = kinds[1:] if function is np.where else kinds
        dtype = np.result_type(*(k if isinstance(k, np.dtype) else k() for k in chosen))
        computed_as = [dtype] * len(operands)
    # In a kernel integers yield to float32, whereas NumPy widens it to meet an integer array.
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

    if out is None:
        all_yield = not any(isinstance(kind, np.dtype) and kind.kind != "b" for kind in kinds)
        weak = all_yield and dtype.kind in "fi" and not shape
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
    """Small powers compile to products, which are far cheaper than `pow`."""
    if exponent == 0.5:
        return np.sqrt, operands[:1]
    if exponent in range(-4, 5) and dtype.kind == "f":
        return _power(int(exponent)), operands[:1]
    return np.power, operands


def total(terms: Array, axis: Any, keepdims: bool) -> Array:
    axes = range(terms.ndim) if axis is None else normalize_axis_tuple(axis, terms.ndim)
    if terms.is_share:
        return _total_of_shares(terms, tuple(axes), keepdims)
    kept = tuple(1 if a in axes else n for a, n in enumerate(terms.shape))
    shape = kept if keepdims else tuple(n for a, n in enumerate(kept) if a not in axes)
    # Float32 sums are made in float64: a long sum would otherwise stop growing.
    arch = preferred([terms], terms.arch)
    result = arch.zeros(shape, np.float64 if terms.dtype.kind == "f" else np.int64)
    target = _broadcast(result.reshape(kept), terms.shape) if result.ndim else result
    add_up(arch)(target, terms, ndrange=terms.shape or 1)
    return result.astype(terms.dtype) if terms.dtype == np.float32 else result


def _total_of_shares(terms: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    across = sum(axis >= terms.ndim - 2 for axis in axes)
    if across == 1:
        raise refusal("a sum along only one of y and x")
    part = total(terms.local, axes, keepdims)
    if across:
        return terms.arch.sum_over_ranks(part)
    return Array(terms.arch, part.buffer, part.offset, part.layout)
