"""Operations whose derivative the user supplies, and the way to leave the tape on purpose.

A rule's functions run unrecorded, on private copies of their arguments. So they cannot disturb
the tape, and they see the same thing when a checkpointed loop calls them again.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from undertow.ad.runtime.context import Differentiation, GradientError
from undertow.ad.runtime.entries import Shadows
from undertow.ad.runtime.forward import Tangents
from undertow.ad.runtime.leaves import as_array, float_leaves, hidden_arrays, is_float, map_floats
from undertow.ad.runtime.tape import Tape
from undertow.kernels import Array, KernelError
from undertow.kernels.extend import ExternalArray, Source, current_recorder, overlap

from .calls import Call
from .entries import Operands, RuleAdjoint, arrays_in, checksum, is_array


class NoTangentRule(GradientError):
    """Forward mode met a custom rule that has only a reverse."""


def stop_gradient(x: Any) -> Any:
    """An inactive copy of the arrays in `x`: the way to read values for output or a check."""
    return _through_recorder(_inactive_copy, (x,))


def _inactive_copy(x: Any) -> Any:
    context = Differentiation.current()
    with context.ignoring_activity() if context else nullcontext():
        return map_floats(
            lambda _, array: array.copy(), x, path="x", is_leaf=is_array, constant_arrays=True
        )


def _through_recorder(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """A program has to know of the call, so as to make it again."""
    recorder = current_recorder()
    return function(*args) if recorder is None else recorder.call(function, args)


def _as_rule(function: Callable[..., Any], like: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(like)
    def rule(*args: Any, **keywords: Any) -> Any:
        return _through_recorder(function, _positional(like, args, keywords))

    rule.is_rule = True  # type: ignore[attr-defined]
    return rule


def _positional(
    function: Callable[..., Any], args: Any, keywords: dict[str, Any]
) -> tuple[Any, ...]:
    """Cotangents go by position, so every argument needs one."""
    if not keywords:
        return tuple(args)
    bound = inspect.signature(function).bind(*args, **keywords)
    if bound.kwargs:
        raise KernelError(f"pass `{next(iter(bound.kwargs))}` to a rule by position")
    return bound.args


def custom_rule(
    forward: Callable[..., Any],
    reverse: Callable[..., Any],
    tangent: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """A function that does `forward(*args)`, and is differentiated by the other two.

    `forward` returns new `Array`s. `reverse(args, out, dout)` returns a cotangent, or None, for
    each argument. `tangent(args, out, dargs)` returns the tangents of the outputs. They are called
    again on replay, so all their state, a warm start included, must be in the arguments.
    """
    name = getattr(forward, "__name__", "forward")

    def evaluate(args: tuple[Any, ...]) -> Any:
        before = checksum(args)
        result = forward(*args)
        if checksum(args) != before:
            raise GradientError(f"the rule `{name}` writes to an argument; return a new array")
        if len(hidden_arrays(result)) > len(arrays_in(result)):
            raise GradientError(
                f"the rule `{name}` must return `Array`s, or dataclasses, tuples, lists or dicts "
                "of them"
            )
        return map_floats(lambda _, leaf: _owned(leaf), result, path="")

    def pull_back(call: Call, outputs: Operands, kept: Sequence[Source], shadows: Shadows) -> None:
        inputs = call.inputs
        of_inputs, of_outputs = kept[: len(inputs.arrays)], kept[len(inputs.arrays) :]
        if not call.ranks and not any(array.buffer.tag in shadows for array in outputs.arrays):
            return
        args, out = inputs.load(of_inputs), outputs.load(of_outputs)
        cotangents = reverse(args, out, outputs.load_shadows(shadows, of_outputs))
        if len(args) == 1 and is_array(cotangents):
            cotangents = (cotangents,)
        if not isinstance(cotangents, tuple | list) or len(cotangents) != len(args):
            raise GradientError(
                f"the reverse of `{name}` must return a tuple of {len(args)} cotangents"
            )
        inputs.add_to_shadows(shadows, cotangents, f"the arguments of `{name}`")
        for array in outputs.arrays:
            shadows.pop(array.buffer.tag, None)

    def rule(*args: Any) -> Any:
        if (context := Differentiation.current()) is None:
            return forward(*args)
        call = Call(context, name, args)
        with call.unrecorded():
            result = evaluate(call.inputs.load(call.buffers))
        out = map_floats(
            lambda _, a: a.blank(), result, path="", is_leaf=lambda a: isinstance(a, Array)
        )
        outputs, buffers = call.deliver(evaluate, result, out), [a.buffer for a in arrays_in(out)]
        if call.is_active and isinstance(context, Tape):
            operands, buffers = call.inputs.arrays + outputs.arrays, call.buffers + buffers
            entry = RuleAdjoint(operands, call.backward(pull_back, call, outputs))
            context.record(entry, buffers, lambda: None)
        elif call.is_active and isinstance(context, Tangents):
            if tangent is None:
                raise NoTangentRule(f"the rule `{name}` has no `tangent`, which forward mode needs")
            dargs = map_floats(
                _zero_unless_array, call.inputs.load_shadows(context, call.buffers), path=""
            )
            with call.unrecorded():
                dout = tangent(call.inputs.load(call.buffers), outputs.load(buffers), dargs)
            if isinstance(out, Array) and isinstance(dout, tuple) and len(dout) == 1:
                (dout,) = dout
            outputs.add_to_shadows(context, dout, f"the result of `{name}`")
        return out

    return _as_rule(rule, forward)


def _owned(leaf: Any) -> Array:
    array = as_array(leaf)
    if array.buffer.owner is not None:
        raise array.buffer.owner.outside_use_error()
    return array


def _zero_unless_array(_: str, leaf: Any) -> Any:
    """Floats and NumPy arrays among a rule's arguments are constants."""
    return leaf if isinstance(leaf, Array) else np.zeros_like(leaf)[()]


def linear_rule(apply: Callable[..., None], transpose: Callable[..., None]) -> Callable[..., None]:
    """A function that does `apply(*args)`, which changes its float `Array`s linearly, in place.

    `transpose` is called with their shadows in their places. Coefficients belong in a closure.
    """
    name = getattr(apply, "__name__", "apply")

    def applied(args: tuple[Any, ...]) -> tuple[Any, ...]:
        apply(*args)
        return args

    def pull_back(inputs: Operands, kept: Sequence[Source], shadows: Shadows) -> None:
        integers = iter(kept)
        sources = [shadows[a.buffer.tag] if is_float(a) else next(integers) for a in inputs.arrays]
        transpose(*(cotangents := inputs.load(sources)))
        inputs.store_shadows(shadows, cotangents)

    def rule(*args: Any) -> None:
        if (context := Differentiation.current()) is None:
            apply(*args)
            return
        call = Call(context, name, args)
        if any(isinstance(leaf, ExternalArray) for _, leaf in float_leaves(args, "")):
            raise KernelError(
                f"the rule `{name}` works in place, so it needs `Array`s, not NumPy's or CuPy's"
            )
        if any(overlap(a, b) for a, b in itertools.combinations(call.arrays, 2)):
            raise KernelError(f"the arguments of the rule `{name}` share memory")
        with call.unrecorded():
            result = applied(call.inputs.load(call.buffers))
            if call.is_active and not call.ranks:
                _require_linear(call, applied, result)
        call.deliver(applied, result, args)
        if call.is_active and isinstance(context, Tape):
            places = [n for n, array in enumerate(call.arrays) if not is_float(array)]
            operands, buffers = (
                [call.inputs.arrays[n] for n in places],
                [call.buffers[n] for n in places],
            )
            entry = RuleAdjoint(operands, call.backward(pull_back, call.inputs))
            context.record(entry, buffers, lambda: None)
        elif call.is_active and isinstance(context, Tangents):
            with call.unrecorded():
                tangents = applied(call.inputs.load_shadows(context, call.buffers))
            call.inputs.store_shadows(context, tangents)

    return _as_rule(rule, apply)


def _require_linear(call: Call, applied: Callable[[Any], Any], result: Any) -> None:
    """An array that is only read may be a coefficient, which the transpose would not be given."""
    floats = [
        (old, new) for old, new in zip(call.arrays, arrays_in(result), strict=True) if is_float(old)
    ]
    if len(floats) < 2 or all(checksum(old) != checksum(new) for old, new in floats):
        return

    def on_noise(scale: float) -> list[Any]:
        noisy, random = call.inputs.load(call.buffers), np.random.default_rng(0)
        for array in filter(is_float, arrays_in(noisy)):
            array.untracked_fill(scale * random.random(array.layout.padded_shape), halo=True)
        return [a.untracked_view(halo=True) for a in arrays_in(applied(noisy)) if is_float(a)]

    for once, twice in zip(on_noise(1), on_noise(2), strict=True):
        if not np.allclose(2 * once, twice, atol=0):
            raise GradientError(
                f"the rule `{call.name}` is not linear in its float arrays taken together; hold "
                "coefficients in a closure, or use `custom_rule`"
            )
