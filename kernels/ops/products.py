"""NumPy's products of vectors, matrices and tensors. All of them are cases of `contract`."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from undertow.kernels.arrays.array import Array
from undertow.kernels.compiler.frontend.intrinsics import index
from undertow.kernels.runtime.kernel import kernel

from .operands import (
    as_arrays,
    as_type,
    axes_of,
    common_type,
    empty,
    on,
    require_whole,
    shared_architecture,
    strided,
)
from .table import NoKernel, implements, xp

#: An array, and a label for each of its axes.
Term: TypeAlias = tuple[Array, Sequence[Hashable]]


@kernel
def multiply_matrices(out: Any, a: Any, b: Any) -> None:
    """Set `out[n] = a[n] @ b[n]`, adding the terms in order and in 64 bits."""
    n, i, j = index()
    total = np.float64(0) if isinstance(a[n, i, 0], float) else 0
    for k in range(a.shape[2]):
        total += a[n, i, k] * b[n, k, j]
    out[n, i, j] = total


def contract(terms: Sequence[Term], output: Sequence[Hashable]) -> Array:
    """Multiply arrays, and sum over the labels that are not in `output`, as `np.einsum` does."""
    arrays = [array for array, _ in terms]
    for array in arrays:
        require_whole(array, axes_of(array, None), "a product of matrices")
    arch, dtype, sizes = shared_architecture(arrays), common_type(arrays), _sizes(terms)
    if not all(sizes.values()):
        return arch.zeros(tuple(sizes[label] for label in output), dtype)
    working = dtype if dtype.kind == "f" else np.int64
    pending = [_distinct(as_type(on(arch, array), working), labels) for array, labels in terms]
    while len(pending) > 1:
        # Take the pair with the smallest result first.
        pairs = [(m, n) for n in range(len(pending)) for m in range(n)]
        kept = {pair: _needed(pending, pair, output) for pair in pairs}
        m, n = min(pairs, key=lambda pair: math.prod(sizes[label] for label in kept[pair]))
        second, first = pending.pop(n), pending.pop(m)
        pending.append(_pair_product(first, second, kept[m, n], sizes))
    result, labels = _summed(pending[0], set(output))
    result = result.transpose([labels.index(label) for label in output if label in labels])
    return as_type(result.reshape([sizes[label] for label in output]), dtype)


def _sizes(terms: Sequence[Term]) -> dict[Hashable, int]:
    sizes: dict[Hashable, int] = {}
    for array, labels in terms:
        for label, size in zip(labels, array.shape, strict=True):
            if size != sizes.setdefault(label, size) and 1 not in (size, sizes[label]):
                shapes = " and ".join(str(array.shape) for array, _ in terms)
                raise ValueError(f"the shapes {shapes} do not fit together in this product")
            sizes[label] = sizes[label] if size == 1 else size
    return sizes


def _distinct(array: Array, labels: Sequence[Hashable]) -> Term:
    """Take the diagonal along repeated labels, and drop the axes of size 1, which broadcast."""
    sizes: dict[Hashable, int] = {}
    steps: dict[Hashable, int] = {}
    for label, size, step in zip(labels, array.shape, array.layout.strides, strict=True):
        if sizes.setdefault(label, size) != size:
            raise ValueError(f"the axes of a diagonal differ in size, in the shape {array.shape}")
        steps[label] = steps.get(label, 0) + step
    kept = [label for label, size in sizes.items() if size > 1]
    return strided(array, [sizes[k] for k in kept], [steps[k] for k in kept]), kept


def _needed(terms: list[Term], pair: tuple[int, int], output: Sequence[Hashable]) -> set[Hashable]:
    """Return the labels of a pair of terms that the output or another term has too."""
    others = {label for n, (_, labels) in enumerate(terms) if n not in pair for label in labels}
    return {label for n in pair for label in terms[n][1]} & (others | set(output))


def _summed(term: Term, kept: set[Hashable]) -> Term:
    array, labels = term
    axes = tuple(n for n, label in enumerate(labels) if label not in kept)
    return array.sum(axes) if axes else array, [label for label in labels if label in kept]


def _pair_product(
    first: Term, second: Term, kept: set[Hashable], sizes: dict[Hashable, int]
) -> Term:
    first, second = _summed(first, kept | {*second[1]}), _summed(second, kept | {*first[1]})
    batch = [label for label in first[1] if label in second[1] and label in kept]
    inner = [label for label in first[1] if label not in kept]
    rows = [label for label in first[1] if label not in second[1]]
    columns = [label for label in second[1] if label not in first[1]]

    def grouped(term: Term, *groups: list[Hashable]) -> Array:
        array = term[0].transpose([term[1].index(label) for group in groups for label in group])
        return array.reshape([math.prod(sizes[label] for label in group) for group in groups])

    a, b = grouped(first, batch, rows, inner), grouped(second, batch, inner, columns)
    if not inner:
        out = a * b
    elif not (rows and columns):  # a sum along an axis has stages, in case there are few results
        out = (a * b.transpose(0, 2, 1)).sum(2) if rows else (a.transpose(0, 2, 1) * b).sum(1)
    else:
        out = empty(a.arch, (*a.shape[:2], b.shape[2]), a.dtype)
        multiply_matrices(a.arch)(out, a, b, ndrange=out.shape)
    labels = batch + rows + columns
    return out.reshape([sizes[label] for label in labels]), labels


def _broadcast_labels(count: int) -> list[Hashable]:
    """Return labels for axes that are matched from the right."""
    return [*range(-count, 0)]


@implements("einsum")
def _einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Array:
    subscripts, *given = operands
    if not isinstance(subscripts, str):
        raise NoKernel("with lists of axes in place of subscripts")
    arrays = [as_type(array, dtype) for array in as_arrays(*given)]
    # NumPy checks the subscripts, on arrays of one cell.
    ndim = np.ndim(np.einsum(subscripts, *(np.zeros((1,) * a.ndim) for a in arrays)))
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))

    def labels(text: str, ndim: int) -> list[Hashable]:
        before, _, after = text.partition("...")
        return [*before, *_broadcast_labels(ndim - len(before + after)), *after]

    pairs = zip(arrays, inputs.split(","), strict=True)
    return contract([(a, labels(text, a.ndim)) for a, text in pairs], labels(output, ndim))


def _require_aligned(a: Array, of_a: Sequence[int], b: Array, of_b: Sequence[int]) -> None:
    if not (a.ndim and b.ndim) or [a.shape[n] for n in of_a] != [b.shape[n] for n in of_b]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit together in this product")


def _with_core(x1: Any, x2: Any, first: str, second: str, output: str) -> Array:
    """Contract the last axes of two arrays over the label "k", and broadcast the other axes."""
    a, b = as_arrays(x1, x2)
    _require_aligned(a, [first.index("k") - len(first)], b, [second.index("k") - len(second)])
    return _einsum(f"...{first},...{second}->...{output}", a, b)


@implements("matmul", "linalg.matmul")
def _matmul(x1: Any, x2: Any) -> Array:
    row, column = "i" if np.ndim(x1) > 1 else "", "j" if np.ndim(x2) > 1 else ""
    return _with_core(x1, x2, f"{row}k", f"k{column}", row + column)


@implements("vecdot", "linalg.vecdot")
def _vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Array:
    a, b = (xp.moveaxis(x, axis, -1) for x in as_arrays(x1, x2))
    return _with_core(a, b, "k", "k", "")


@implements("tensordot", "linalg.tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = as_arrays(a, b)
    summed = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    of_a, of_b = (normalize_axis_tuple(n, x.ndim) for n, x in zip(summed, (a, b), strict=True))
    if of_a or of_b:
        _require_aligned(a, of_a, b, of_b)
    second = [of_a[of_b.index(n)] if n in of_b else a.ndim + n for n in range(b.ndim)]
    output = [label for label in (*range(a.ndim), *second) if label not in of_a]
    return contract([(a, range(a.ndim)), (b, second)], output)


@implements("dot")
def _dot(a: Any, b: Any) -> Array:
    return _tensordot(a, b, (-1, -min(np.ndim(b), 2)) if np.ndim(a) and np.ndim(b) else 0)


@implements("inner")
def _inner(a: Any, b: Any) -> Array:
    return _tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


@implements("vdot")
def _vdot(a: Any, b: Any) -> Array:
    return _dot(*(x.ravel() for x in as_arrays(a, b)))


@implements("outer", "linalg.outer")
def _outer(a: Any, b: Any) -> Array:
    a, b = as_arrays(a, b)
    return _tensordot(a.ravel(), b.ravel(), 0)


@implements("trace")
def _trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return xp.sum(xp.diagonal(a, offset, axis1, axis2), -1, dtype)
