"""The exception for input files that cannot be used, and the check of an argument's class."""

from __future__ import annotations

import inspect
from numbers import Number
from types import UnionType


class InputFileError(ValueError):
    """An input file is missing or unreadable, or does not hold the data that is needed."""


def require_instance(value: object, kind: type | UnionType, name: str, wanted: str) -> None:
    """Raise `TypeError` unless the argument `name` is a `kind`, which `wanted` puts in words."""
    if isinstance(value, kind):
        return
    if inspect.isclass(value):
        given = f"the class `{value.__name__}` itself"
    elif inspect.isfunction(value):
        given = f"the function `{value.__name__}` itself"
    elif isinstance(value, str | Number | None):
        given = repr(value)
    else:
        given = f"an object of type {type(value).__name__}"
    raise TypeError(f"{name} must be {wanted}, not {given}")
