"""`autodiff`: derivatives in place, with every argument annotated."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from undertow.ad.runtime.context import Differentiation, GradientError
from undertow.ad.runtime.entries import Shadows
from undertow.ad.runtime.forward import Tangents
from undertow.ad.runtime.leaves import (
    ShadowMemory,
    as_array,
    float_leaves,
    like,
    map_floats,
    shadow_of,
    with_own_functions,
)
from undertow.ad.runtime.tape import Tape
from undertow.kernels import Array
from undertow.kernels.extend import (
    ArgumentError,
    Buffer,
    ExternalArray,
    aliasing,
    extent,
    merge_overlapping_buffers,
    overlap,
)

from .functional import require_differentiable, scalar_result, tangent_of


class Mode(enum.Enum):
    Reverse = enum.auto()
    Forward = enum.auto()


Reverse, Forward = Mode.Reverse, Mode.Forward


@dataclass(frozen=True)
class Const:
    """An argument that is not differentiated. An `Array` in it may still serve as scratch."""

    value: Any


@dataclass(frozen=True)
class Active:
    """A scalar, or a struct of them, whose gradient `autodiff` returns."""

    value: Any


@dataclass(frozen=True)
class Duplicated:
    """An argument with a shadow of the same structure, which is updated in place."""

    value: Any
    shadow: Any


class _Leaf:
    """A float leaf of an argument: as the user gave it, and as the function sees it."""

    def __init__(self, path: str, given: Any, shadow: Any) -> None:
        self.path, self.given, self.shadow = path, given, shadow
        self.is_array = isinstance(given, Array | ExternalArray)
        self.original = self.seen = as_array(given)
        if not self.is_array:
            return
        if not isinstance(shadow, Array | ExternalArray):
            raise ArgumentError(f"{path} is an array, so it needs `Duplicated` with a shadow array")
        self.shadow = as_array(shadow)
        described = [(a.dtype, a.shape, a.halo) for a in (self.original, self.shadow)]
        if described[0] != described[1] or not (given.dtype.isnative and shadow.dtype.isnative):
            raise ArgumentError(
                f"{path} and its shadow must have one native dtype, shape and halo, not "
                f"{described[0]} and {described[1]}"
            )
        if not self.shadow.buffer.writable:
            raise ArgumentError(f"the shadow of {path} is read-only")
        if self.original.layout.repeats_cells or self.shadow.layout.repeats_cells:
            raise ArgumentError(
                f"{path} and its shadow need a cell for each index; copy a broadcast"
            )


def autodiff(mode: Mode, f: Callable[..., Any], *annotated: Const | Active | Duplicated) -> Any:
    """Run `f`, and carry derivatives through it in the shadows of its `Duplicated` arguments.

    `Reverse`: a shadow enters as the cotangent of an array's final contents, and leaves as that
    of its first. A returned scalar is seeded with 1. Gives a slot for each argument: the gradient
    of an `Active`, those of a `Duplicated` struct's float fields, otherwise None.

    `Forward`: shadows hold tangents. Gives the tangent of the result.
    """
    if not isinstance(mode, Mode):
        raise ArgumentError("the first argument of `autodiff` is `Reverse` or `Forward`")
    trees = [_leaves_of(argument, f"argument {n}", mode) for n, argument in enumerate(annotated)]
    leaves: list[_Leaf] = []
    _map_leaves(leaves.append, trees)
    arrays = [leaf for leaf in leaves if leaf.is_array]
    _check_overlaps(arrays)

    context = Tape() if mode is Reverse else Tangents()
    memory: ShadowMemory = context if isinstance(context, Tangents) else Shadows()
    with context.running():
        _stand_in_for_borrowed(arrays, context)
        for leaf in leaves:
            context.claim(leaf.seen.buffer)
            if leaf.is_array:
                context.forbid(leaf.shadow, f"the shadow of {leaf.path}")
                shadow_of(leaf.seen, memory).untracked_fill(leaf.shadow, halo=True)
            elif mode is Forward and leaf.shadow is not None:
                shadow_of(leaf.seen, memory).untracked_fill(float(leaf.shadow))
        args = [
            argument.value
            if isinstance(argument, Const)
            else with_own_functions(
                argument.value, _map_leaves(lambda leaf: leaf.seen, tree), f"argument {n}"
            )
            for n, (argument, tree) in enumerate(zip(annotated, trees, strict=True))
        ]
        result = f(*args)
        if mode is Reverse and context.ranks.count > 1:
            raise GradientError("`autodiff` cannot reverse across ranks; use `grad` or `vjp`")
        _require_same_arrays(trees, args, arrays, mode, result)
        if isinstance(context, Tangents):
            answer = tangent_of(result, context)
            answer = answer.item() if isinstance(answer, Array) and not answer.ndim else answer
        else:
            assert isinstance(memory, Shadows)
            if any(as_array(leaf).buffer.owner for _, leaf in float_leaves(result, "the result")):
                shadow_of(scalar_result(result), memory).untracked_fill(1, add=True)
            context.finish(memory)
            answer = tuple(_scalar_gradients(tree, memory) for tree in trees)

    for leaf in arrays:
        was_written = leaf.seen.buffer.version and leaf.original.buffer.writable
        if leaf.seen is not leaf.original and was_written:
            leaf.original.untracked_fill(leaf.seen, halo=True)
        leaf.shadow.untracked_fill(shadow_of(leaf.seen, memory), halo=True)
    return answer


def _leaves_of(argument: Any, path: str, mode: Mode) -> Any:
    if not isinstance(argument, Const | Active | Duplicated):
        raise ArgumentError(f"{path} must be wrapped in `Const`, `Active` or `Duplicated`")
    if isinstance(argument, Const):
        return None
    if isinstance(argument, Active) and mode is Forward:
        raise ArgumentError(f"{path}: `Forward` needs a tangent, so use `Duplicated(x, dx)`")
    require_differentiable(argument.value, path)
    if not float_leaves(argument.value, path):
        raise ArgumentError(f"{path} holds no floats; make it a float, or mark it `Const`")
    return map_floats(_Leaf, argument.value, getattr(argument, "shadow", None), path=path)


def _map_leaves(action: Callable[[_Leaf], Any], tree: Any, **options: Any) -> Any:
    def is_leaf(leaf: Any) -> bool:
        return isinstance(leaf, _Leaf)

    return map_floats(lambda _, leaf: action(leaf), tree, path="", is_leaf=is_leaf, **options)


def _scalar_gradients(tree: Any, shadows: Shadows) -> Any:
    scalars = []

    def gradient(leaf: _Leaf) -> Any:
        if leaf.is_array:
            return None
        scalars.append(leaf)
        return like(leaf.given, shadow_of(leaf.seen, shadows))

    gradients = _map_leaves(gradient, tree, rest=lambda _: None)
    return gradients if scalars else None


def _require_same_arrays(
    trees: list[Any], args: list[Any], arrays: list[_Leaf], mode: Mode, result: Any
) -> None:
    """`f` was given rebuilt structs, so an array that it put in one is not in the user's."""
    given = [arg if tree is not None else None for tree, arg in zip(trees, args, strict=True)]
    now = dict(pair for n, arg in enumerate(given) for pair in float_leaves(arg, f"argument {n}"))
    for leaf in arrays:
        final_contents_matter = leaf.shadow.any() if mode is Reverse else result is None
        if now.get(leaf.path) is not leaf.seen and final_contents_matter:
            raise GradientError(
                f"the function replaced {leaf.path} with another array, which its shadow does not "
                "follow; write to it in place, as in `x[...] = new`"
            )


def _check_overlaps(leaves: list[_Leaf]) -> None:
    for a, b in itertools.product(leaves, repeat=2):
        if overlap(a.shadow, b.original):
            raise GradientError(f"the shadow of {a.path} shares memory with {b.path}")
        shared = overlap(a.original, b.original), overlap(a.shadow, b.shadow)
        if (
            a is not b
            and any(shared)
            and _placing(a.original, b.original) != _placing(a.shadow, b.shadow)
        ):
            raise GradientError(
                f"the shadows of {a.path} and {b.path} must overlap exactly as those arrays do"
            )


def _placing(a: Array, b: Array) -> tuple[Any, ...]:
    return extent(a)[0] - extent(b)[0], a.layout.strides, b.layout.strides


def _stand_in_for_borrowed(leaves: list[_Leaf], context: Differentiation) -> None:
    """Borrowed memory can be read and written unseen, so the function works on a copy of it."""
    borrowed = [leaf for leaf in leaves if leaf.original.buffer.borrowed]
    arrays = [leaf.original for leaf in borrowed]
    if aliases := aliasing(arrays):
        arrays = merge_overlapping_buffers(arrays, aliases)
    copies = {a.buffer: Buffer.copy_of(a.buffer, a.buffer.tag.nbytes) for a in arrays}
    for leaf, array in zip(borrowed, arrays, strict=True):
        copies[array.buffer].writable &= leaf.original.buffer.writable
        leaf.seen = leaf.original.with_buffer(copies[array.buffer], array.offset)
        context.forbid(leaf.original, leaf.path)
