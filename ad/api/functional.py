"""`grad`, `value_and_grad`, `vjp`, `jvp` and `hvp`, which copy the function's arguments."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from undertow.ad.runtime.collectives import require_replicated, sum_partial_gradients
from undertow.ad.runtime.context import Differentiation, GradientError
from undertow.ad.runtime.forward import ForwardMode
from undertow.ad.runtime.leaves import (
    Leaf,
    as_array,
    copy_like,
    inactive_copy,
    is_float,
    private_copy,
)
from undertow.ad.runtime.shadows import Shadows, add_to_shadow, shadow_of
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
from undertow.kernels.extend import ArgumentError, ArrayTree, ExternalArray, as_integers, overlap

from .nesting import Trace, pull_back


class _Inputs:
    """Active copies of the differentiated arguments, by position."""

    def __init__(self, context: Differentiation, originals: Mapping[int, ArrayTree]) -> None:
        self._context = context
        self._originals: list[tuple[str, Array]] = []
        self.active: list[Array] = []
        for n, argument in originals.items():
            require_differentiable(argument, f"argument {n}")
        self.copies = {}
        for n, original in originals.items():
            copy = map_floats(self._copy, original, path=f"argument {n}", rest=inactive_copy)
            self.copies[n] = with_rebound_functions(original, copy, f"argument {n}")
        # The function may rebind the members of a struct, so remember them as they began.
        self._pairs = {
            n: map_floats(lambda _, *pair: _Pair(*pair), originals[n], copy, path="", rest=to_none)
            for n, copy in self.copies.items()
        }
        for (path, a), (other_path, b) in itertools.combinations(self._originals, 2):
            if overlap(a, b):
                raise GradientError(
                    f"{path} and {other_path} share memory, so they have no separate gradients; "
                    "pass it once, or pass a copy"
                )

    def _copy(self, path: str, leaf: Leaf) -> Array:
        original = as_array(leaf)
        context = self._context
        if context.parent:
            with context.outside():
                copy = original.copy()
        elif original.buffer.owner is not None:
            raise original.buffer.owner.outside_use_error()
        else:
            copy = private_copy(original)
        context.claim(copy.buffer)
        # An outer derivative's scalar stands for a float, which the function may also close over.
        if original.ndim or not context.parent:
            context.forbid_original(original, path)
            self._originals.append((path, original))
        self.active.append(copy)
        return copy

    def require_replicated(self, results: list[tuple[str, Array]]) -> None:
        """Raise an error if an input or result that is not sharded differs between ranks."""
        require_replicated(self._context.ranks, self._originals + results)

    def sum_partial_gradients(self, shadows: Shadows) -> None:
        """Sum the gradients of replicated inputs over the ranks."""
        sum_partial_gradients(self._context.ranks, self.active, shadows)

    def gradient(self, n: int, shadows: Shadows) -> ArrayTree:
        """Return the gradient with respect to argument `n`, in that argument's structure."""
        return map_instances(lambda pair: pair.gradient(shadows), self._pairs[n], _Pair)

    def with_gradients(self, n: int, gradients: Sequence[Array]) -> ArrayTree:
        """Return the gradient for argument `n`, given that of each of the `active` arrays."""
        found = dict(zip(map(id, self.active), gradients, strict=True))
        return map_instances(lambda pair: found[id(pair.copy)], self._pairs[n], _Pair)


class _Pair:
    """A float leaf as the user gave it, and the active copy that the function was given."""

    def __init__(self, original: Leaf, copy: Array) -> None:
        self.original, self.copy = original, copy

    def gradient(self, shadows: Shadows) -> Leaf:
        """Return the leaf's gradient, as the same kind of object as the original."""
        if not isinstance(self.original, Array):
            return copy_like(self.original, shadow_of(self.copy, shadows))
        return shadow_of(self.copy, shadows)


def scalar_result(result: Any) -> Array:
    """Return a function's result as a float `Array`, or raise an error if it is not a scalar."""
    if (
        isinstance(result, Array | ExternalArray | np.number | int | float)
        and getattr(result, "size", 1) == 1
    ):
        return as_array(result if is_float(result) else float(as_array(result).item()))
    what = f"an array of shape {result.shape}" if hasattr(result, "shape") else repr(result)
    raise ArgumentError(f"the function must return a scalar, not {what}; sum it, or use `vjp`")


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0
) -> Callable[..., tuple[float, ArrayTree]]:
    """Return a function that computes both `f` and its gradient, by reverse mode.

    Parameters
    ----------
    f : callable
        A function that returns a scalar. It is given copies of the differentiated arguments, in
        which arrays are `Array` objects and floats are zero-dimensional `Array` objects.
    argnums : int or sequence of int, default 0
        The positions of the arguments to differentiate with respect to. Each such argument is a
        float, an array, or a dataclass, tuple, list or dict of them, nested to any depth.

    Returns
    -------
    callable
        A function that takes the arguments of `f` and returns `(value, gradient)`. The value is a
        float. The gradient has the structure and array types of its argument, with None for leaves
        that are not floats. If `argnums` is a sequence, it is a tuple of such gradients.

    Raises
    ------
    KernelError
        When the returned function is called, if `f` does not return a scalar or does something
        that would lose part of the gradient, such as converting an active array to NumPy.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow import ad
    >>> ad.value_and_grad(lambda x: (x * x).sum())(np.array([1.0, 2.0]))
    (5.0, array([2., 4.]))
    """
    wanted = as_integers(argnums, "argnums")

    @functools.wraps(f)
    def evaluate(*args: Any, **keywords: Any) -> tuple[Any, ArrayTree]:
        if not all(-len(args) <= n < len(args) for n in wanted):
            raise ArgumentError(
                f"argnums={argnums}, but there are {len(args)} positional arguments"
            )
        numbers = [n % len(args) for n in wanted]
        if Differentiation.current():  # this gradient is itself being differentiated

            def scalar(*copies: Any) -> Array:
                given = dict(enumerate(args)) | dict(zip(differentiated, copies, strict=True))
                return scalar_result(f(*given.values(), **keywords))

            differentiated = {n: args[n] for n in numbers}
            out, pullback = _nested_vjp(scalar, differentiated)
            found = dict(zip(differentiated, pullback(np.ones(out.shape)), strict=True))
            return out, tuple(map(found.get, numbers)) if np.ndim(argnums) else found[numbers[0]]
        tape, shadows = Tape(), Shadows()
        with tape.running():
            inputs = _Inputs(tape, {n: args[n] for n in numbers})
            given = [inputs.copies.get(n, arg) for n, arg in enumerate(args)]
            result = scalar_result(f(*given, **keywords))
            tape.check_read([result])
            inputs.require_replicated([("the result", result.local)])
            # The seed is 1. Under MPI only rank 0 has it, since the ranks' cotangents are summed.
            shadow_of(result, shadows).untracked_fill(tape.ranks.rank == 0)
            value = float(result.untracked_view().item())
            tape.finish(shadows)
        inputs.sum_partial_gradients(shadows)
        gradients = tuple(inputs.gradient(n, shadows) for n in numbers)
        return value, gradients if np.ndim(argnums) else gradients[0]

    return evaluate


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., ArrayTree]:
    """Return a function that computes the gradient of `f`, by reverse mode.

    Parameters
    ----------
    f : callable
        A function that returns a scalar. It is given copies of the differentiated arguments, in
        which arrays are `Array` objects and floats are zero-dimensional `Array` objects.
    argnums : int or sequence of int, default 0
        The positions of the arguments to differentiate with respect to. Each such argument is a
        float, an array, or a dataclass, tuple, list or dict of them, nested to any depth.

    Returns
    -------
    callable
        A function that takes the arguments of `f` and returns the gradient. This has the structure
        and array types of its argument, with None for leaves that are not floats. If `argnums` is
        a sequence, it is a tuple of such gradients.

    Raises
    ------
    KernelError
        When the returned function is called, if `f` does not return a scalar or does something
        that would lose part of the gradient, such as converting an active array to NumPy.

    See Also
    --------
    value_and_grad : Also returns the value of `f`, at no extra cost.

    Examples
    --------
    >>> from undertow import ad
    >>> ad.grad(lambda p: p["a"] * p["b"])({"a": 2.0, "b": 3.0})
    {'a': 3.0, 'b': 2.0}
    """
    evaluate = value_and_grad(f, argnums)
    return functools.wraps(f)(lambda *args, **keywords: evaluate(*args, **keywords)[1])


def _results(context: Differentiation, result: ArrayTree) -> ArrayTree:
    """Return a copy of the structure of `result`, with each float leaf as an `Array`."""
    require_differentiable(result, "the result")
    outputs = map_floats(lambda _, leaf: as_array(leaf), result, path="the result")
    context.check_read([leaf for _, leaf in float_leaves(outputs, "the result")])
    return outputs


def vjp(
    f: Callable[..., Any], *args: ArrayTree
) -> tuple[ArrayTree, Callable[[ArrayTree], tuple[ArrayTree, ...]]]:
    """Evaluate `f`, and return a function for its vector-Jacobian products (reverse mode).

    Parameters
    ----------
    f : callable
        A function that returns floats or arrays, alone or in dataclasses, tuples, lists and dicts.
    *args : float, array, or dataclass, tuple, list or dict of them
        The arguments, all of which are differentiated. `f` is given copies, as in `grad`.

    Returns
    -------
    out : object
        The result of `f(*args)`.
    pullback : callable
        `pullback(cotangent)` takes a cotangent with the structure of `out`, in which None stands
        for zero. It returns a tuple with the cotangent of each argument. It can be called many
        times, and later writes to any array do not affect it.

    Raises
    ------
    KernelError
        If `f` does something that would lose part of the derivative.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow import ad
    >>> out, pullback = ad.vjp(lambda x: x * x, np.array([1.0, 2.0]))
    >>> pullback(np.array([0.0, 1.0]))
    (array([0., 4.]),)
    """
    if Differentiation.current():
        return _nested_vjp(f, dict(enumerate(args)))
    tape = Tape()
    with tape.running():
        inputs = _Inputs(tape, dict(enumerate(args)))
        result = f(*inputs.copies.values())
        outputs = _results(tape, result)
        inputs.require_replicated(float_leaves(outputs, "the result"))

    def pullback(cotangent: ArrayTree) -> tuple[ArrayTree, ...]:
        def seed(path: str, out: Array, derivative: Any) -> None:
            if out.is_sharded or tape.ranks.rank == 0:
                add_to_shadow(out, shadows, derivative, path)

        shadows = Shadows()
        map_floats(seed, outputs, cotangent, path="the result")
        tape.reverse(shadows)
        inputs.sum_partial_gradients(shadows)
        return tuple(inputs.gradient(n, shadows) for n in range(len(args)))

    return result, pullback


def _nested_vjp(
    f: Callable[..., Any], args: Mapping[int, ArrayTree]
) -> tuple[ArrayTree, Callable[[ArrayTree], tuple[ArrayTree, ...]]]:
    """Do the work of `vjp` inside another differentiation. Each cotangent is an `Array`."""
    trace = Trace()
    with trace.running(may_nest=True):
        inputs = _Inputs(trace, args)
        for array in inputs.active:
            trace.see(array)
        result = f(*inputs.copies.values())
        outputs = _results(trace, result)
        inputs.require_replicated(named := float_leaves(outputs, "the result"))
        for _, array in named:
            trace.see(array)

    def pullback(cotangent: ArrayTree) -> tuple[ArrayTree, ...]:
        seeds: list[Array] = []

        def add_seed(path: str, out: Array, derivative: Any) -> None:
            memory = Shadows()
            if out.is_sharded or trace.ranks.rank == 0:
                add_to_shadow(out, memory, derivative, path, is_recorded=True)
            seeds.append(shadow_of(out, memory))

        map_floats(add_seed, outputs, cotangent, path="the result")
        gradients = pull_back(trace, inputs.active, [array for _, array in named], seeds)
        return tuple(inputs.with_gradients(n, gradients) for n in args)

    return result, pullback


def jvp(
    f: Callable[..., Any], args: Sequence[ArrayTree], tangents: Sequence[ArrayTree]
) -> tuple[ArrayTree, ArrayTree]:
    """Evaluate `f` and its Jacobian-vector product, by forward mode.

    Forward mode stores no history, so it suits a function with few inputs and many outputs.

    Parameters
    ----------
    f : callable
        A function that returns floats or arrays, alone or in dataclasses, tuples, lists and dicts.
    args : tuple or list
        The arguments, all of which are differentiated. `f` is given copies, as in `grad`.
    tangents : tuple or list
        The direction: a tangent with the structure of each argument. None stands for zero.

    Returns
    -------
    out : object
        The result of `f(*args)`.
    tangent : object
        Its directional derivative, with the structure of `out`.

    Raises
    ------
    KernelError
        If the tangents do not match the arguments, or `f` does something that would lose part of
        the derivative.

    Examples
    --------
    >>> from undertow import ad
    >>> out, tangent = ad.jvp(lambda x: x * x, (3.0,), (1.0,))
    >>> float(out), float(tangent)
    (9.0, 6.0)
    """
    if not all(isinstance(x, tuple | list) for x in (args, tangents)) or len(args) != len(tangents):
        raise ArgumentError(
            "`jvp` needs a tuple of arguments and a tuple with one tangent for each"
        )
    context = ForwardMode()
    with context.running(may_nest=True):
        inputs = _Inputs(context, dict(enumerate(args)))
        seed = lambda path, copy, d: context.add_tangent(copy, d, path)  # noqa: E731
        for n, copy in inputs.copies.items():
            map_floats(seed, copy, tangents[n], path=f"argument {n}")
        result = f(*inputs.copies.values())
        inputs.require_replicated(float_leaves(_results(context, result), "the result"))
        return result, tangent_of(result, context)


def tangent_of(result: ArrayTree, context: ForwardMode) -> ArrayTree:
    """Return the tangent of a result, with None for leaves that are not floats."""

    def tangent(_: str, leaf: Leaf, out: Array) -> Leaf:
        if not (context.parent and isinstance(leaf, Array)):
            return copy_like(leaf, shadow_of(out, context))
        with context.outside():
            return shadow_of(out, context).copy()

    return map_floats(tangent, result, _results(context, result), path="the result", rest=to_none)


def hvp(f: Callable[[Any], Any], x: ArrayTree, v: ArrayTree) -> ArrayTree:
    """Return the product of the Hessian of `f` at `x` with a vector `v`.

    It is the gradient of the derivative along `v` (reverse over forward mode). It costs two to
    three gradients, and each snapshot of a `steps` loop holds a tangent as well as the state.

    Parameters
    ----------
    f : callable
        A function of one argument that returns a scalar. It is given a copy, as in `grad`.
    x : float, array, or dataclass, tuple, list or dict of them
        The point.
    v : same structure as `x`
        The direction. None stands for zero.

    Returns
    -------
    same structure as `x`
        The product, in the form that `grad` gives a gradient.

    Raises
    ------
    KernelError
        If `grad` or `jvp` would, if `f` calls a custom rule whose `tangent` is missing or cannot be
        differentiated, or if this call is itself being differentiated.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow import ad
    >>> ad.hvp(lambda x: (x**3).sum(), np.array([1.0, 2.0]), np.array([1.0, 1.0]))
    array([ 6., 12.])
    """
    v = map_instances(Array.copy, v, Array)  # it may share memory with `x`, which cannot be used
    return grad(lambda y: jvp(lambda z: scalar_result(f(z)), (y,), (v,))[1])(x)
