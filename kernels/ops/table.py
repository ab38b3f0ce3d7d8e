"""The table of NumPy functions that run as launches, which the other modules here fill in."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: NumPy without its annotations, which know only its own arrays. Operations call each other by it.
xp: Any = np
#: The implementation of each NumPy function. Its parameters have the names of NumPy's.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}


class NoKernel(Exception):
    """A call needs an option that has no kernel. The message names it, as in "of mode 'mean'"."""


def implements(*names: str) -> Callable[[_Function], _Function]:
    """Enter a function in the table, under each of these names that the installed NumPy has."""

    def enter(function: _Function) -> _Function:
        for name in names:
            with contextlib.suppress(AttributeError):
                FUNCTIONS[operator.attrgetter(name)(np)] = function
        return function

    return enter
