"""Physical inputs that have a name and units, and so can be reported and differentiated."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..ad import stop_gradient


class Parameter(NamedTuple):
    value: Any
    units: str
    meaning: str


def parameter(units: str, meaning: str, *, name: str | None = None, **options: Any) -> Any:
    """A dataclass field that is a parameter, under its own name unless it is given another."""
    return dataclasses.field(metadata={"parameter": (name, units, meaning)}, **options)


def constant(**options: Any) -> Any:
    """A dataclass field that gradients leave alone."""
    return dataclasses.field(metadata={"constant": True}, **options)


def _members(component: Any) -> Iterator[tuple[dataclasses.Field[Any], Any, str | None]]:
    for field in dataclasses.fields(component):
        if not field.metadata.get("constant"):
            labels = field.metadata.get("parameter")
            yield field, getattr(component, field.name), labels and (labels[0] or field.name)


def parameters_of(component: Any) -> dict[str, Parameter]:
    """Those of a dataclass, and of the dataclasses in it."""
    table = {}
    for field, value, name in _members(component):
        if name:
            table[name] = Parameter(value, *field.metadata["parameter"][1:])
        elif dataclasses.is_dataclass(value):
            table |= parameters_of(value)
    return table


def with_parameters(component: Any, values: Mapping[str, Any]) -> Any:
    changes = {}
    for field, value, name in _members(component):
        if name in values:
            changes[field.name] = values[str(name)]
        elif not name and dataclasses.is_dataclass(value):
            changes[field.name] = with_parameters(value, values)
    return dataclasses.replace(component, **changes)


def peek(value: Any) -> np.typing.NDArray[Any]:
    """A value on the host, for a check that must not affect the gradient."""
    return np.asarray(stop_gradient(value))
