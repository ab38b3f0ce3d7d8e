"""`autodiff`: derivatives in place, with each argument annotated as in Enzyme."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from undertow.ad.runtime.context import Differentiation, GradientError
from undertow.ad.runtime.forward import ForwardMode
from undertow.ad.runtime.leaves import Leaf, as_array, copy_like, is_array
from undertow.ad.runtime.shadows import ShadowMemory, Shadows, shadow_of
from undertow.ad.runtime.tape import Tape
from undertow.ad.runtime.trees import (
    float_leaves,
    map_floats,
    map_instances,
    require_differentiable,
    to_none,
    with_rebound_functions,
)
from undertow.kernels import Array
from undertow.kernels.extend import (
    ArgumentError,
    ArrayTree,
    Buffer,
    aliasing,
    extent,
    merge_overlapping_buffers,
    overlap,
)

from .functional import scalar_result, tangent_of


class Mode(enum.Enum):
    """The mode of differentiation, `Reverse` or `Forward`.

    `Reverse` propagates cotangents from the outputs to the inputs. `Forward` propagates tangents
    from the inputs to the outputs.
    """

    Reverse = enum.auto()
    Forward = enum.auto()


#: Reverse mode, for `autodiff` and `generated_source`: cotangents flow from outputs to inputs.
Reverse = Mode.Reverse
#: Forward mode, for `autodiff` and `generated_source`: tangents flow from inputs to outputs.
Forward = Mode.Forward


@dataclass(frozen=True)
class Const:
    """An argument of `autodiff` that is not differentiated.

    Parameters
    ----------
    value : object
        The argument. The function may still use an `Array` in it as scratch space.
    """

    value: ArrayTree


@dataclass(frozen=True)
class Active:
    """A scalar argument of `autodiff`, whose gradient is returned. Only `Reverse` accepts it.

    Parameters
    ----------
    value : float, or dataclass, tuple, list or dict of floats
        The argument.
    """

    value: ArrayTree


@dataclass(frozen=True)
class Duplicated:
    """An argument of `autodiff`, paired with a shadow that holds its derivative.

    Parameters
    ----------
    value : array, float, or dataclass, tuple, list or dict of them
        The argument.
    shadow : same structure as `value`
        The cotangent in `Reverse`, or the tangent in `Forward`. Each array in it must have the
        dtype, shape and halo of its counterpart, and is updated in place.
    """

    value: ArrayTree
    shadow: ArrayTree


class _Leaf:
    """A float leaf of an argument: `given` by the user, and `working` as the function sees it."""

    def __init__(self, path: str, given: Any, shadow: Any) -> None:
        self.path, self.given, self.shadow = path, given, shadow
        self.is_array = is_array(given)
        self.original = self.working = as_array(given)
        if not self.is_array:
            return
        if not is_array(shadow):
            raise ArgumentError(f"{path} is an array, so it needs `Duplicated` with a shadow array")
        self.shadow = as_array(shadow)
        described = [(a.dtype, a.shape, a.halo) for a in (self.original, self.shadow)]
        if described[0] != described[1] or not (given.dtype.isnative and shadow.dtype.isnative):
            raise ArgumentError(
                f"{path} and its shadow must have the same native dtype, shape and halo, not "
                f"{described[0]} and {described[1]}"
            )
        if not self.shadow.buffer.writable:
            raise ArgumentError(f"the shadow of {path} is read-only")
        if self.original.layout.repeats_cells or self.shadow.layout.repeats_cells:
            raise ArgumentError(
                f"{path} and its shadow need a separate cell for each index; make a "
                "copy of any array that is broadcast"
            )


def autodiff(
    mode: Mode, f: Callable[..., Any], *annotated: Const | Active | Duplicated
) -> ArrayTree:
    """Run `f` and differentiate it in place, in the shadows of its `Duplicated` arguments.

    This follows Enzyme's `autodiff`, and suits functions that write to their arguments. For a
    function that returns its result, `grad`, `vjp` and `jvp` are simpler.

    Parameters
    ----------
    mode : {Reverse, Forward}
        In `Reverse`, a shadow holds the cotangent of its array's final contents on entry, and that
        of its initial contents on return. If `f` returns a scalar, its cotangent is 1. In
        `Forward`, a shadow holds its array's tangent, both on entry and on return.
    f : callable
        The function to differentiate, such as a configured kernel.
    *annotated : Const, Active or Duplicated
        The arguments of `f`, each in one of these wrappers.

    Returns
    -------
    tuple or object
        In `Reverse`, a tuple with an item for each argument: the gradient of an `Active`, the
        gradients of the scalar floats in a `Duplicated`, and otherwise None. In `Forward`, the
        tangent of the result of `f`.

    Raises
    ------
    KernelError
        If an argument is not wrapped, a shadow does not match its array or overlaps one of the
        arrays, or `f` does something that would lose part of the derivative.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow.ad import Active, Duplicated, Reverse, autodiff
    >>> def scale(out, x, k):
    ...     out[:] = k * x
    >>> x, dx = np.array([1.0, 2.0]), np.zeros(2)
    >>> out, dout = np.zeros(2), np.ones(2)
    >>> autodiff(Reverse, scale, Duplicated(out, dout), Duplicated(x, dx), Active(5.0))
    (None, None, 3.0)
    >>> dx
    array([5., 5.])
    """
    if not isinstance(mode, Mode):
        raise ArgumentError("the first argument of `autodiff` must be `Reverse` or `Forward`")
    trees = [_leaves_of(argument, f"argument {n}", mode) for n, argument in enumerate(annotated)]
    leaves: list[_Leaf] = []
    map_instances(leaves.append, trees, _Leaf)
    arrays = [leaf for leaf in leaves if leaf.is_array]
    _check_overlaps(arrays)

    context = Tape() if mode is Reverse else ForwardMode()
    memory: ShadowMemory = context if isinstance(context, ForwardMode) else Shadows()
    with context.running():
        _copy_borrowed(arrays, context)
        for leaf in leaves:
            context.claim(leaf.working.buffer)
            if leaf.is_array:
                context.forbid_original(leaf.shadow, f"the shadow of {leaf.path}")
                shadow_of(leaf.working, memory).untracked_fill(leaf.shadow, halo=True)
            elif mode is Forward and leaf.shadow is not None:
                shadow_of(leaf.working, memory).untracked_fill(float(leaf.shadow))
        args = [
            argument.value
            if isinstance(argument, Const)
            else with_rebound_functions(
                argument.value,
                map_instances(lambda leaf: leaf.working, tree, _Leaf),
                f"argument {n}",
            )
            for n, (argument, tree) in enumerate(zip(annotated, trees, strict=True))
        ]
        result = f(*args)
        if mode is Reverse and context.ranks.count > 1:
            raise GradientError("`autodiff` cannot reverse across ranks; use `grad` or `vjp`")
        _require_same_arrays(trees, args, arrays, mode, result)
        if isinstance(context, ForwardMode):
            answer = tangent_of(result, context)
            answer = answer.item() if isinstance(answer, Array) and not answer.ndim else answer
        else:
            assert isinstance(memory, Shadows)
            if any(as_array(leaf).buffer.owner for _, leaf in float_leaves(result, "the result")):
                shadow_of(scalar_result(result), memory).untracked_fill(1, add=True)
            context.finish(memory)
            answer = tuple(_scalar_gradients(tree, memory) for tree in trees)

    for leaf in arrays:
        was_written = leaf.working.buffer.version and leaf.original.buffer.writable
        if leaf.working is not leaf.original and was_written:
            leaf.original.untracked_fill(leaf.working, halo=True)
        leaf.shadow.untracked_fill(shadow_of(leaf.working, memory), halo=True)
    return answer


def _leaves_of(argument: object, path: str, mode: Mode) -> ArrayTree:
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


def _scalar_gradients(tree: ArrayTree, shadows: Shadows) -> ArrayTree:
    scalars = []

    def gradient(leaf: _Leaf) -> Leaf | None:
        if leaf.is_array:
            return None
        scalars.append(leaf)
        return copy_like(leaf.given, shadow_of(leaf.working, shadows))

    gradients = map_instances(gradient, tree, _Leaf, rest=to_none)
    return gradients if scalars else None


def _require_same_arrays(
    trees: list[ArrayTree],
    args: list[ArrayTree],
    arrays: list[_Leaf],
    mode: Mode,
    result: ArrayTree,
) -> None:
    """Raise an error if `f` replaced an array in a struct, because it was given a copy of that."""
    given = [arg if tree is not None else None for tree, arg in zip(trees, args, strict=True)]
    now = dict(pair for n, arg in enumerate(given) for pair in float_leaves(arg, f"argument {n}"))
    for leaf in arrays:
        final_contents_matter = leaf.shadow.any() if mode is Reverse else result is None
        if now.get(leaf.path) is not leaf.working and final_contents_matter:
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
            and _relative_layout(a.original, b.original) != _relative_layout(a.shadow, b.shadow)
        ):
            raise GradientError(
                f"the shadows of {a.path} and {b.path} must overlap exactly as those arrays do"
            )


def _relative_layout(a: Array, b: Array) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    return extent(a)[0] - extent(b)[0], a.layout.strides, b.layout.strides


def _copy_borrowed(leaves: list[_Leaf], context: Differentiation) -> None:
    """Give the function copies of NumPy and CuPy arrays, whose reads and writes are not seen."""
    borrowed = [leaf for leaf in leaves if leaf.original.buffer.borrowed]
    arrays = [leaf.original for leaf in borrowed]
    if aliases := aliasing(arrays):
        arrays = merge_overlapping_buffers(arrays, aliases)
    copies = {a.buffer: Buffer.copy_of(a.buffer, a.buffer.tag.nbytes) for a in arrays}
    for leaf, array in zip(borrowed, arrays, strict=True):
        copies[array.buffer].writable &= leaf.original.buffer.writable
        leaf.working = leaf.original.with_buffer(copies[array.buffer], array.offset)
        context.forbid_original(leaf.original, leaf.path)
