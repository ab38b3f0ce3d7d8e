"""`custom_rule` and `linear_rule`, whose derivatives the user supplies, and `stop_gradient`.

A rule's functions run unrecorded, on private copies of their arguments. So they cannot disturb
the tape, and they see the same values when a checkpointed loop calls them again.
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
from undertow.ad.runtime.forward import ForwardMode
from undertow.ad.runtime.leaves import Leaf, as_array, is_array, is_float
from undertow.ad.runtime.shadows import Shadows
from undertow.ad.runtime.tape import Tape
from undertow.ad.runtime.trees import (
    arrays_in,
    checksum,
    float_leaves,
    hidden_arrays,
    map_floats,
    map_instances,
)
from undertow.kernels import Array, KernelError
from undertow.kernels.extend import ArrayTree, ExternalArray, Source, current_recorder, overlap

from . import second_order
from .calls import NoTangentRule, RuleCall, zero_unless_array
from .entries import Operands, RuleAdjointEntry


def stop_gradient(x: ArrayTree) -> ArrayTree:
    """Return a copy of `x` that derivatives treat as a constant.

    Use it to read an active value on the host, such as for output or a check.

    Parameters
    ----------
    x : array, or dataclass, tuple, list or dict of arrays
        The value to copy.

    Returns
    -------
    same type as `x`
        The same structure, with an inactive copy of each array.

    Examples
    --------
    >>> from undertow import ad
    >>> ad.grad(lambda x: x * ad.stop_gradient(x))(3.0)
    3.0
    """
    return _through_recorder(inactive_copies, (x,))


def inactive_copies(x: ArrayTree) -> ArrayTree:
    """Do the work of `stop_gradient`."""
    context = Differentiation.current()
    with context.ignoring_activity() if context else nullcontext():
        return map_floats(
            lambda _, array: array.copy(), x, path="x", is_leaf=is_array, constant_arrays=True
        )


def _through_recorder(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Call a function through the recorder, so that a program can repeat the call on replay."""
    recorder = current_recorder()
    return function(*args) if recorder is None else recorder.call(function, args)


def _as_rule(function: Callable[..., Any], wrapped: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(wrapped)
    def rule(*args: Any, **keywords: Any) -> Any:
        return _through_recorder(function, _positional(wrapped, args, keywords))

    rule.is_rule = True  # type: ignore[attr-defined]
    return rule


def _positional(
    function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Any, ...]:
    """Return all the arguments by position, which is how cotangents are matched to them."""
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
    """Return a function with a derivative that you supply, like `jax.custom_vjp`.

    Use it for work that is not a kernel launch, such as a call of an external solver. For a linear
    operation in place, `linear_rule` is simpler and saves no float arrays.

    Parameters
    ----------
    forward : callable
        `forward(*args)` returns new `Array` objects, alone or in a dataclass, tuple, list or dict.
        It must not write to its arguments.
    reverse : callable
        `reverse(args, out, dout)` takes the tuple of arguments, the result and its cotangent. It
        returns a tuple with a cotangent, or None, for each argument.
    tangent : callable, optional
        `tangent(args, out, dargs)` returns the tangent of the result, given a tuple of the
        tangents of the arguments. Only forward mode and second derivatives need it. The latter
        differentiate it in turn, so it must then compute with `Array` objects, launches and rules,
        and from its arguments alone.

    Returns
    -------
    callable
        A function that computes `forward(*args)` and can be differentiated.

    Notes
    -----
    A checkpointed loop calls `forward` again, and raises an error if the result differs. So all
    state that changes between calls, including a solver's initial guess, must be in the arguments.

    Examples
    --------
    >>> from undertow import ad
    >>> cube = ad.custom_rule(
    ...     forward=lambda x: x * x * x,
    ...     reverse=lambda args, out, dout: (3 * args[0] * args[0] * dout,),
    ... )
    >>> ad.grad(cube)(2.0)
    12.0
    """
    name = getattr(forward, "__name__", "forward")

    def evaluate(args: tuple[Any, ...]) -> ArrayTree:
        before = checksum(args)
        result = forward(*args)
        if checksum(args) != before:
            raise GradientError(f"the rule `{name}` writes to an argument; return a new array")
        if len(hidden_arrays(result)) > len(arrays_in(result)):
            raise GradientError(
                f"the rule `{name}` must return `Array`s, or dataclasses, tuples, lists or dicts "
                "of them"
            )
        return map_floats(lambda _, leaf: _as_inactive_array(leaf), result, path="")

    def pull_back(
        call: RuleCall, outputs: Operands, residuals: Sequence[Source], shadows: Shadows
    ) -> None:
        inputs = call.inputs
        of_inputs, of_outputs = residuals[: len(inputs.arrays)], residuals[len(inputs.arrays) :]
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
        if isinstance(context, ForwardMode) and context.parent:
            return second_order.custom_rule(context, name, rule, tangent, args)
        call = RuleCall(context, name, args)
        with call.unrecorded():
            result = evaluate(call.inputs.load(call.buffers))
        out = map_instances(lambda array: array.blank(), result, Array)
        outputs, buffers = (
            call.store_result(evaluate, result, out),
            [a.buffer for a in arrays_in(out)],
        )
        if call.is_active and isinstance(context, Tape):
            operands, buffers = call.inputs.arrays + outputs.arrays, call.buffers + buffers
            entry = RuleAdjointEntry(operands, call.as_reverse(pull_back, call, outputs))
            with context.recording(entry, buffers):
                pass
        elif call.is_active and isinstance(context, ForwardMode):
            if tangent is None:
                raise NoTangentRule.of(name)
            dargs = map_floats(
                zero_unless_array, call.inputs.load_shadows(context, call.buffers), path=""
            )
            with call.unrecorded():
                dout = tangent(call.inputs.load(call.buffers), outputs.load(buffers), dargs)
            if isinstance(out, Array) and isinstance(dout, tuple) and len(dout) == 1:
                (dout,) = dout
            outputs.add_to_shadows(context, dout, f"the result of `{name}`")
        return out

    return _as_rule(rule, forward)


def _as_inactive_array(leaf: Leaf) -> Array:
    array = as_array(leaf)
    if array.buffer.owner is not None:
        raise array.buffer.owner.outside_use_error()
    return array


def linear_rule(apply: Callable[..., None], transpose: Callable[..., None]) -> Callable[..., None]:
    """Return a linear operation in place, with a transpose that you supply.

    Parameters
    ----------
    apply : callable
        `apply(*args)` changes its float `Array` arguments in place. It must be linear in all of
        them together, so keep any coefficients in a closure. The arrays must not share memory.
    transpose : callable
        `transpose(*args)` applies the transposed operation in place. It receives the cotangent of
        each float `Array` in place of that array.

    Returns
    -------
    callable
        A function that does `apply(*args)` and can be differentiated in both modes.

    Examples
    --------
    >>> import numpy as np
    >>> from undertow import ad
    >>> def shift(x, by):
    ...     x[:] = np.roll(x.to_numpy(), by)
    >>> rotate = ad.linear_rule(shift, lambda x, by: shift(x, -by))
    >>> def first_after_rotation(x):
    ...     rotate(x, 1)
    ...     return x[0]
    >>> ad.grad(first_after_rotation)(np.zeros(3))
    array([0., 0., 1.])
    """
    name = getattr(apply, "__name__", "apply")
    checked: set[object] = set()  # the layouts of the arguments for which it was found linear

    def applied(args: tuple[Any, ...]) -> tuple[Any, ...]:
        apply(*args)
        return args

    def pull_back(inputs: Operands, residuals: Sequence[Source], shadows: Shadows) -> None:
        integers = iter(residuals)
        sources = [shadows[a.buffer.tag] if is_float(a) else next(integers) for a in inputs.arrays]
        transpose(*(cotangents := inputs.load(sources)))
        inputs.store_shadows(shadows, cotangents)

    def rule(*args: Any) -> None:
        if (context := Differentiation.current()) is None:
            apply(*args)
            return
        if isinstance(context, ForwardMode) and context.parent:
            second_order.linear_rule(context, rule, args)
            return
        call = RuleCall(context, name, args)
        if any(isinstance(leaf, ExternalArray) for _, leaf in float_leaves(args, "")):
            raise KernelError(
                f"the rule `{name}` works in place, so it needs `Array`s, not NumPy's or CuPy's"
            )
        if any(overlap(a, b) for a, b in itertools.combinations(call.arrays, 2)):
            raise KernelError(f"the arguments of the rule `{name}` share memory")
        with call.unrecorded():
            result = applied(call.inputs.load(call.buffers))
            layouts = tuple(array.layout for array in call.arrays)
            if call.is_active and not call.ranks and layouts not in checked:
                _require_linear(call, applied, result)
                checked.add(layouts)
        call.store_result(applied, result, args)
        if call.is_active and isinstance(context, Tape):
            places = [n for n, array in enumerate(call.arrays) if not is_float(array)]
            operands, buffers = (
                [call.inputs.arrays[n] for n in places],
                [call.buffers[n] for n in places],
            )
            entry = RuleAdjointEntry(operands, call.as_reverse(pull_back, call.inputs))
            with context.recording(entry, buffers):
                pass
        elif call.is_active and isinstance(context, ForwardMode):
            with call.unrecorded():
                tangents = applied(call.inputs.load_shadows(context, call.buffers))
            call.inputs.store_shadows(context, tangents)

    return _as_rule(rule, apply)


def _require_linear(
    call: RuleCall, applied: Callable[[ArrayTree], ArrayTree], result: ArrayTree
) -> None:
    """Test linearity on noise if an array is unchanged, because it may be a coefficient."""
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
        # Atomic additions on a GPU may round differently each time.
        round_off = 100 * np.finfo(twice.dtype).eps * np.abs(twice).max(initial=1)
        if not np.allclose(2 * once, twice, atol=round_off if call.uses_gpu else 0):
            raise GradientError(
                f"the rule `{call.name}` is not linear in its float arrays taken together; hold "
                "coefficients in a closure, or use `custom_rule`"
            )
