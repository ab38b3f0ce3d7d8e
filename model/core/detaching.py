"""Reading a model's values under a gradient, with a warning where the user gets the result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from undertow.ad import stop_gradient
from undertow.kernels import Array
from undertow.kernels.extend import structs, warn

_P = ParamSpec("_P")
_R = TypeVar("_R")
_active_reads: ContextVar[list[bool] | None] = ContextVar("undertow.active_reads", default=None)


def is_active(value: Any) -> bool:
    """Whether a derivative is being taken through any array in it."""
    leaves = structs.leaves(value)
    return any(isinstance(leaf, Array) and leaf.buffer.owner is not None for leaf in leaves)


def detached(value: Any) -> Any:
    """The same as `stop_gradient`, but `leaving_the_tape` is told of an active value."""
    if (reads := _active_reads.get()) is not None:
        reads.append(is_active(value))
    return stop_gradient(value)


def leaving_the_tape(name: str | None) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Make a function warn, by this name, if it detaches an active value.

    The outermost such function decides. With None there is no warning, which suits checks and
    writers whose results go no further.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(function)
        def watched(*args: _P.args, **keywords: _P.kwargs) -> _R:
            reads: list[bool] = []
            is_outermost, token = _active_reads.get() is None, _active_reads.set(reads)
            try:
                result = function(*args, **keywords)
            finally:
                _active_reads.reset(token)
            if name and is_outermost and any(reads):
                warn(
                    f"`{name}` takes values off the tape, so the gradient leaves out whatever is "
                    "computed from them. If that is meant, use `ad.stop_gradient(model)` in place "
                    "of the model"
                )
            return result

        return watched

    return decorate
