"""`grad`, `value_and_grad`, `vjp` and `jvp`: the function is given copies of its arguments."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from undertow.ad.runtime.collectives import add_up_parts, require_replicated
from undertow.ad.runtime.context import Differentiation, GradientError
from undertow.ad.runtime.entries import Shadows
from undertow.ad.runtime.forward import Tangents
from undertow.ad.runtime.leaves import (
    add_to_shadow,
    as_array,
    float_leaves,
    inactive_copy,
    is_float,
    like,
    map_floats,
    private_copy,
    shadow_of,
    with_own_functions,
)
from undertow.ad.runtime.tape import Tape
from undertow.kernels import Array
from undertow.kernels.extend import ArgumentError, ExternalArray, as_integers, overlap, structs


class _Inputs:
    """Active copies of the differentiated arguments."""

    def __init__(self, context: Differentiation, originals: Mapping[int, Any]) -> None:
        self._context = context
        self._seen: list[tuple[str, Array]] = []
        self._active: list[Array] = []
        for n, argument in originals.items():
            require_differentiable(argument, f"argument {n}")
        self.copies = {}
        for n, original in originals.items():
            copy = map_floats(self._copy, original, path=f"argument {n}", rest=inactive_copy)
            self.copies[n] = with_own_functions(original, copy, f"argument {n}")
        # The function may rebind the members of a struct, so remember them as they began.
        self._pairs = {
            n: map_floats(lambda _, *pair: _Pair(*pair), originals[n], copy, path="", rest=_none)
            for n, copy in self.copies.items()
        }
        for (path, a), (other_path, b) in itertools.combinations(self._seen, 2):
            if overlap(a, b):
                raise GradientError(
                    f"{path} and {other_path} share memory, so they have no separate gradients; "
                    "pass it once, or pass a copy"
                )

    def _copy(self, path: str, leaf: Any) -> Array:
        original = as_array(leaf)
        if original.buffer.owner is not None:
            raise original.buffer.owner.outside_use_error()
        copy = private_copy(original)
        self._context.claim(copy.buffer)
        self._context.forbid(original, path)
        self._seen.append((path, original))
        self._active.append(copy)
        return copy

    def require_one_problem(self, results: list[tuple[str, Array]]) -> None:
        require_replicated(self._context.ranks, self._seen + results)

    def add_up_parts(self, shadows: Shadows) -> None:
        add_up_parts(self._context.ranks, self._active, shadows)

    def gradient(self, n: int, shadows: Shadows) -> Any:
        return map_floats(
            lambda _, pair: pair.gradient(shadows),
            self._pairs[n],
            path="",
            is_leaf=lambda leaf: isinstance(leaf, _Pair),
        )


class _Pair:
    def __init__(self, original: Any, copy: Array) -> None:
        self.original, self.copy = original, copy

    def gradient(self, shadows: Shadows) -> Any:
        if not isinstance(self.original, Array):
            return like(self.original, shadow_of(self.copy, shadows))
        shadow = shadows[self.copy.buffer.tag]
        shadow.before_write(*self.copy.span)  # adjoints write to it unannounced
        return self.copy.with_buffer(shadow, self.copy.offset)


def _none(_: Any) -> None:
    return None


def require_differentiable(argument: Any, path: str) -> None:
    """Refuse an object that may hide floats where no walk would find them."""
    plain = isinstance(argument, Array | ExternalArray | np.generic | int | float | str | None)
    if not plain and structs.parts(argument) is None:
        raise ArgumentError(
            f"{path} is a `{type(argument).__name__}`, which cannot be differentiated; use "
            "floats, arrays, and dataclasses, tuples, lists and dicts of them"
        )


def scalar_result(result: Any) -> Array:
    if (
        isinstance(result, Array | ExternalArray | np.number | int | float)
        and getattr(result, "size", 1) == 1
    ):
        return as_array(result if is_float(result) else float(as_array(result).item()))
    what = f"an array of shape {result.shape}" if hasattr(result, "shape") else repr(result)
    raise ArgumentError(f"the function must return a scalar, not {what}; sum it, or use `vjp`")


def value_and_grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that gives the scalar `f(*args)`, as a float, and its gradient.

    The gradient has the structure and kind of argument `argnums`, with None for leaves that are
    not floats. With several `argnums`, it is a tuple.
    """
    wanted = as_integers(argnums, "argnums")

    @functools.wraps(f)
    def evaluate(*args: Any, **keywords: Any) -> tuple[float, Any]:
        if not all(-len(args) <= n < len(args) for n in wanted):
            raise ArgumentError(
                f"argnums={argnums}, but there are {len(args)} positional arguments"
            )
        numbers = [n % len(args) for n in wanted]
        tape, shadows = Tape(), Shadows()
        with tape.running():
            inputs = _Inputs(tape, {n: args[n] for n in numbers})
            given = [inputs.copies.get(n, arg) for n, arg in enumerate(args)]
            result = scalar_result(f(*given, **keywords))
            tape.check_read([result])
            inputs.require_one_problem([("the result", result.local)])
            shadow_of(result, shadows).untracked_fill(tape.ranks.rank == 0)
            value = float(result.untracked_view().item())
            tape.finish(shadows)
        inputs.add_up_parts(shadows)
        gradients = tuple(inputs.gradient(n, shadows) for n in numbers)
        return value, gradients if np.ndim(argnums) else gradients[0]

    return evaluate


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """As `value_and_grad`, for the gradient alone."""
    evaluate = value_and_grad(f, argnums)
    return functools.wraps(f)(lambda *args, **keywords: evaluate(*args, **keywords)[1])


def _results(context: Differentiation, result: Any) -> Any:
    """`result` with its own structs, and with `Array`s for the leaves that could be active."""
    require_differentiable(result, "the result")
    outputs = map_floats(lambda _, leaf: as_array(leaf), result, path="the result")
    context.check_read([leaf for _, leaf in float_leaves(outputs, "the result")])
    return outputs


def vjp(f: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*args)`, and a function from a cotangent of that to a tuple of cotangents of `args`.

    The pullback owns its data: it can be called many times, and later writes do not change it.
    """
    tape = Tape()
    with tape.running():
        inputs = _Inputs(tape, dict(enumerate(args)))
        result = f(*inputs.copies.values())
        outputs = _results(tape, result)
        inputs.require_one_problem(float_leaves(outputs, "the result"))

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        def seed(path: str, out: Array, derivative: Any) -> None:
            if out.is_sharded or tape.ranks.rank == 0:
                add_to_shadow(out, shadows, derivative, path)

        shadows = Shadows()
        map_floats(seed, outputs, cotangent, path="the result")
        tape.reverse(shadows)
        inputs.add_up_parts(shadows)
        return tuple(inputs.gradient(n, shadows) for n in range(len(args)))

    return result, pullback


def jvp(f: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*args)`, and its derivative in the direction `tangents`, by forward mode."""
    if not all(isinstance(x, tuple | list) for x in (args, tangents)) or len(args) != len(tangents):
        raise ArgumentError("`jvp` needs a tuple of arguments, and a tuple of as many tangents")
    context = Tangents()
    with context.running():
        inputs = _Inputs(context, dict(enumerate(args)))
        seed = lambda path, copy, d: add_to_shadow(copy, context, d, path)  # noqa: E731
        for n, copy in inputs.copies.items():
            map_floats(seed, copy, tangents[n], path=f"argument {n}")
        result = f(*inputs.copies.values())
        inputs.require_one_problem(float_leaves(_results(context, result), "the result"))
        return result, tangent_of(result, context)


def tangent_of(result: Any, context: Tangents) -> Any:
    return map_floats(
        lambda _, leaf, out: like(leaf, shadow_of(out, context)),
        result,
        _results(context, result),
        path="the result",
        rest=_none,
    )
