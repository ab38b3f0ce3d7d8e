"""The kernels behind every reduction and running total.

Terms are combined in an order that depends only on the shape and the strides, so results repeat bit
for bit. That is why, on a GPU, each work item gathers the terms of its own result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.sharding import unsupported_error
from undertow.kernels.compiler.frontend.intrinsics import atomic_add, index
from undertow.kernels.runtime.kernel import kernel

from .elementwise import own_cell, own_value
from .operands import (
    collapsed,
    empty,
    merged_axes,
    on,
    require_whole,
    shared_architecture,
    strided,
    to_front,
)

# An axis that is longer than this is folded in stages, unless the other axes give enough work.
_LONGEST_AXIS = 256
_ENOUGH_ITEMS = 2**14
_TERMS_PER_ITEM, _FEWEST_ITEMS = 64, 32  # in such a stage


class Fold(NamedTuple):
    """An associative operation on states, which are tuples of numbers that begin with the result.

    `combine(a, b)` joins two states. If the fold `counts_ties`, a state's second number is how many
    terms equal its first.
    """

    combine: Callable[[Any, Any], Any]
    counts_ties: bool = False


def _by(ufunc: np.ufunc) -> Fold:
    return Fold(lambda a, b: (ufunc(a[0], b[0]),))


def _extreme(replaces: Callable[[Any, Any], Any]) -> Fold:
    def combine(a: Any, b: Any) -> Any:
        (old, old_count), (new, new_count) = a, b
        if new == old and math.isfinite(old):
            # This mean of equal numbers is exact, and shares the derivative evenly among them.
            count = old_count + new_count
            return old + (new - old) * (new_count / count), count
        return b if replaces(new, old) else a

    return Fold(combine, counts_ties=True)


#: The ufuncs that `reduce` and `accumulate` take.
REDUCIBLE: tuple[np.ufunc, ...] = np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin
_FOLDS = {ufunc: _by(ufunc) for ufunc in REDUCIBLE}
_FLOAT_FOLDS = _FOLDS | {
    np.maximum: _extreme(lambda new, old: new > old or math.isnan(new)),
    np.minimum: _extreme(lambda new, old: new < old or math.isnan(new)),
    np.fmax: _extreme(lambda new, old: new > old or math.isnan(old)),
    np.fmin: _extreme(lambda new, old: new < old or math.isnan(old)),
}


def _state(outs: Any, terms: Any, cell: Any) -> Any:
    """Read a state in 64 bits, in which a long sum of float32 does not stop growing."""
    first = terms[0][cell]
    state = (np.float64(first) if isinstance(first, float) else int(first),)
    if len(outs) == 1:
        return state
    return (*state, terms[1][cell] if len(terms) == 2 else np.float64(1))


@kernel
def fold_first_axis(combine: Any, outs: Any, terms: Any) -> None:
    """Combine the states in `terms` along their first axis, which must not be empty."""
    state = _state(outs, terms, (0, *index()))
    for k in range(1, terms[0].shape[0]):
        state = combine(state, _state(outs, terms, (k, *index())))
    for out, value in zip(outs, state, strict=True):
        out[index()] = value


@kernel
def scan_first_axis(combine: Any, out: Any, terms: Any) -> None:
    """Write the running combination of `terms` along their first axis, which must not be empty."""
    state = _state((out,), (terms,), (0, *index()))
    out[(0, *index())] = state[0]
    for k in range(1, terms.shape[0]):
        state = combine(state, _state((out,), (terms,), (k, *index())))
        out[(k, *index())] = state[0]


@kernel
def add_up(total: Any, terms: Any) -> None:
    """Add each term to its cell of `total`, which is broadcast along the summed axes.

    The order is fixed on the CPU. On a GPU it is fixed only for a 0-d total, of which each thread
    has a copy.
    """
    atomic_add(total, own_cell(total), own_value(terms))


def _wide(array: Array) -> type:
    return np.float64 if array.dtype.kind == "f" else np.int64


def reduce(ufunc: np.ufunc, terms: Array, axes: Sequence[int]) -> Array:
    """Reduce an array over some axes, across the ranks if need be, to float64 or int64."""
    arch = shared_architecture([terms])
    across = sum(axis >= terms.ndim - 2 for axis in axes) if terms.is_sharded else 0
    if 0 < across < min(terms.ndim, 2):
        raise unsupported_error("a reduction along only one of y and x")
    fold = (_FLOAT_FOLDS if terms.dtype.kind == "f" else _FOLDS)[ufunc]
    states = _reduce_locally(ufunc, fold, on(arch.local, terms), axes)
    if not across:
        return on(arch, states[0])
    if ufunc is np.add:
        return arch.sum_over_ranks(states[0])
    by_rank = []
    for state in states:
        slots = arch.local.zeros((arch.ranks.count, *state.shape), state.dtype)
        slots[arch.ranks.rank] = state
        by_rank.append(arch.sum_over_ranks(slots))
    return _fold_in_stages(fold, by_rank, is_last=True)[0]


def _reduce_locally(ufunc: np.ufunc, fold: Fold, terms: Array, axes: Sequence[int]) -> list[Array]:
    arch, count = terms.arch, len(axes)
    kept = tuple([n for axis, n in enumerate(terms.shape) if axis not in axes])
    if ufunc is np.add and (not kept or arch.backend.device is None):
        target = total = empty(arch, kept, _wide(terms), zeroed=True)
        if kept:
            own = iter(total.layout.strides)
            repeated = [0 if axis in axes else next(own) for axis in range(terms.ndim)]
            target = strided(total, terms.shape, repeated)
        add_up(arch)(target, terms, ndrange=terms.shape or 1)
        return [total]
    if not terms.size:
        identity = ufunc.reduce(np.empty(terms.shape), tuple(axes))  # it may raise
        return [arch.array(identity.astype(_wide(terms)))]
    moved = to_front(terms, axes)
    strides = moved.layout.strides
    groups = merged_axes(moved.shape[:count], [strides[:count]]) or [[1, 1]]
    sizes, steps = zip(*groups, strict=True)
    states = [strided(moved, sizes + kept, steps + strides[count:])]
    for remaining in reversed(range(len(groups))):
        states = _fold_in_stages(fold, states, is_last=not remaining)
    return states


def _fold_in_stages(fold: Fold, states: list[Array], is_last: bool) -> list[Array]:
    """Fold the first axis. Only the `is_last` result is laid out in the order of its axes."""
    (length, *kept), (step, *steps) = states[0].shape, states[0].layout.strides
    is_innermost = all(abs(step) < abs(s) for s, n in zip(steps, kept, strict=True) if n > 1)
    if length <= _LONGEST_AXIS or (math.prod(kept) >= _ENOUGH_ITEMS and not is_innermost):
        outs = _new_states(fold, states[0], kept, [] if is_last else steps)
        _launch_fold(fold, outs, states)
        return outs
    # Neighbouring items take neighbouring terms, so that loads vectorise and coalesce.
    items = max(length // _TERMS_PER_ITEM, _FEWEST_ITEMS)
    used = length - length % items
    outs = _new_states(fold, states[0], [items + (used < length), *kept], [step, *steps])
    rows = [state[:used].reshape(-1, items, *kept) for state in states]
    _launch_fold(fold, [out[:items] for out in outs], rows)
    if used < length:
        _launch_fold(fold, [out[items:] for out in outs], [state[used:, None] for state in states])
    return _fold_in_stages(fold, outs, is_last)


def _new_states(fold: Fold, terms: Array, shape: list[int], steps: list[int]) -> list[Array]:
    """Allocate states whose axes lie in memory in the order of `steps`, if those are given."""
    order = sorted(range(len(shape)), key=lambda axis: -abs(steps[axis]) if steps else 0)
    back = [order.index(axis) for axis in range(len(shape))]
    return [
        terms.arch.zeros([shape[axis] for axis in order], _wide(terms)).transpose(back)
        for _ in range(1 + fold.counts_ties)
    ]


def _launch_fold(fold: Fold, outs: list[Array], states: list[Array]) -> None:
    views = collapsed([*states, *outs], outs[0].ndim, fewest=2)
    terms, results = tuple(views[: len(states)]), tuple(views[len(states) :])
    fold_first_axis(outs[0].arch)(fold.combine, results, terms, ndrange=results[0].shape)


def accumulate(ufunc: np.ufunc, terms: Array, axis: int) -> Array:
    """Return the running results of a ufunc along an axis, in float64 or int64."""
    require_whole(terms, [axis], "a running total")
    out = empty(shared_architecture([terms]), terms.shape, _wide(terms))
    if out.size:
        source, target = collapsed([to_front(a, [axis]) for a in (terms, out)], out.ndim - 1, 2)
        scan_first_axis(out.arch)(_FOLDS[ufunc].combine, target, source, ndrange=target.shape[1:])
    return out
