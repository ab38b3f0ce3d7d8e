"""Rules in forward mode, when another differentiation encloses that.

The rule is called again for the enclosing one, and its tangent is computed in sight of it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from undertow.ad.runtime.context import GradientError
from undertow.ad.runtime.forward import ForwardMode
from undertow.ad.runtime.leaves import is_float
from undertow.ad.runtime.shadows import shadow_of
from undertow.ad.runtime.trees import arrays_in, map_floats, map_instances
from undertow.kernels import Array, KernelError
from undertow.kernels.extend import ArrayTree

from .calls import NoTangentRule, zero_unless_array


def _is_active(context: ForwardMode, args: ArrayTree) -> bool:
    context.check_read(arrays := arrays_in(args))
    return any(context.is_active(array.buffer) for array in arrays)


def _tangents(context: ForwardMode, args: ArrayTree) -> ArrayTree:
    """Return the arguments with a view of its tangent in place of each float array."""
    return map_instances(lambda a: shadow_of(a, context) if is_float(a) else a.copy(), args, Array)


def custom_rule(
    context: ForwardMode,
    name: str,
    rule: Callable[..., Any],
    tangent: Callable[..., Any] | None,
    args: tuple[Any, ...],
) -> ArrayTree:
    """Call a custom rule, and give its result a tangent that can be differentiated."""
    is_active = _is_active(context, args)
    with context.outside():
        out = rule(*args)
        if not is_active:
            return out
        if tangent is None:
            raise NoTangentRule.of(name)
        dargs = map_floats(zero_unless_array, _tangents(context, args), path="")
        try:
            dout = tangent(*map_instances(lambda array: array.copy(), (args, out, dargs), Array))
        except KernelError as error:
            raise GradientError(
                f"the rule `{name}` has no second derivative, because its `tangent` cannot be "
                f"differentiated: {error.cause}"
            ) from error
    if isinstance(out, Array) and isinstance(dout, tuple) and len(dout) == 1:
        (dout,) = dout

    def add(path: str, array: Array, derivative: Any) -> None:
        context.activate(array.buffer)
        context.add_tangent(array, derivative, path)

    map_floats(add, out, dout, path=f"the result of `{name}`")
    return out


def linear_rule(context: ForwardMode, rule: Callable[..., None], args: tuple[Any, ...]) -> None:
    """Apply a linear rule to its arguments and to their tangents."""
    is_active = _is_active(context, args)
    for array in filter(is_float, arrays_in(args)) if is_active else ():
        context.activate(array.buffer)
    with context.outside():
        for each in (args, _tangents(context, args)) if is_active else (args,):
            rule(*each)
