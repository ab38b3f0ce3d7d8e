"""Helpers for reading a model's values while a gradient is being taken.

A value is active if a derivative is being taken through it. Copying it to NumPy or xarray drops it
from the gradient. That is harmless in a check, but deserves a warning if the user gets the copy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from undertow.ad import stop_gradient
from undertow.kernels import Array
from undertow.kernels.extend import ArrayTree, structs, warn

_P = ParamSpec("_P")
_R = TypeVar("_R")
# For each call of `detached` in the current decorated function, whether its value was active.
_active_reads: ContextVar[list[bool] | None] = ContextVar("undertow.active_reads", default=None)


def is_active(value: ArrayTree) -> bool:
    """Return whether a derivative is being taken through any array in `value`."""
    leaves = structs.leaves(value)
    return any(isinstance(leaf, Array) and leaf.buffer.owner is not None for leaf in leaves)


def detached(value: ArrayTree) -> ArrayTree:
    """Return `stop_gradient(value)`, and tell `leaving_the_tape` whether `value` was active."""
    if (reads := _active_reads.get()) is not None:
        reads.append(is_active(value))
    return stop_gradient(value)


def leaving_the_tape(name: str | None) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Return a decorator that makes a function warn if it detaches an active value.

    The warning calls the function `name`. If decorated functions are nested, only the outermost
    one warns. With `name=None` there is no warning, which suits checks and writers, whose results
    are not used in further computation.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(function)
        def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            reads: list[bool] = []
            is_outermost = _active_reads.get() is None
            token = _active_reads.set(reads)
            try:
                result = function(*args, **kwargs)
            finally:
                _active_reads.reset(token)
            if name and is_outermost and any(reads):
                warn(
                    f"`{name}` takes values off the tape, so the gradient leaves out whatever is "
                    "computed from them. If that is meant, use `ad.stop_gradient(model)` in place "
                    "of the model"
                )
            return result

        return wrapper

    return decorate
