"""Physical inputs that have a name and units, and so can be reported and differentiated."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .detaching import detached

Path: TypeAlias = tuple[Any, ...]  # of attributes, keys and indices

ANY = -math.inf, math.inf
NOT_NEGATIVE = 0.0, math.inf
POSITIVE = sys.float_info.min, math.inf


class Parameter(NamedTuple):
    value: Any
    units: str
    meaning: str
    bounds: tuple[float, float] = ANY
    is_forcing: bool = False  # each step reads it afresh, so it can vary in time


def parameter(
    units: str,
    meaning: str,
    bounds: tuple[float, float] = ANY,
    *,
    name: str | None = None,
    forcing: bool = False,
    **options: Any,
) -> Any:
    """A dataclass field that is a parameter, under its own name unless it is given another.

    Among `parts_by_key`, the texts may hold `{key}` and `{units}`.
    """
    labels = name, units, meaning, bounds, forcing
    return dataclasses.field(metadata={"parameter": labels}, **options)


def parameters_by_key(labels: Callable[[str], tuple[str, str]], **options: Any) -> Any:
    """A dataclass field that is a dict of parameters. `labels` gives the units and meaning."""
    return dataclasses.field(metadata={"parameters": labels}, **options)


def parts_by_key(units: Callable[[str], str], **options: Any) -> Any:
    """A dataclass field that is a dict of tuples of components. `units` are those of a key."""
    return dataclasses.field(metadata={"parts": units}, **options)


def constant(*, labels: bool = False, **options: Any) -> Any:
    """A dataclass field that is None in a gradient, unless it `labels` that too."""
    return dataclasses.field(metadata={"constant": True, "labels": labels}, **options)


def _slots(part: Any, path: Path = (), **words: str) -> Iterator[tuple[str, Path, Parameter]]:
    """The parameters of a dataclass and of those in it, each with its name and where it is."""
    for field in dataclasses.fields(part) if dataclasses.is_dataclass(part) else ():
        value, here, metadata = getattr(part, field.name), (*path, field.name), field.metadata
        if value is None or metadata.get("constant"):
            continue
        if "parameter" in metadata:
            *texts, bounds, forcing = metadata["parameter"]
            name, units, meaning = ((text or field.name).format_map(words) for text in texts)
            yield name, here, Parameter(value, units, meaning, bounds, forcing)
        elif "parameters" in metadata:
            for key, each in value.items():
                yield key, (*here, key), Parameter(each, *metadata["parameters"](key))
        elif "parts" in metadata:
            for key, n in [(k, n) for k, parts in value.items() for n in range(len(parts))]:
                yield from _slots(
                    value[key][n], (*here, key, n), key=key, units=metadata["parts"](key)
                )
        else:
            yield from _slots(value, here, **words)


def parameters_of(component: Any) -> dict[str, Parameter]:
    table: dict[str, Parameter] = {}
    for name, _, found in _slots(component):
        if table.setdefault(name, found) is not found:
            raise ValueError(f"two parameters of the model are called `{name}`")
    return table


def with_parameters(component: Any, values: Mapping[str, Any]) -> Any:
    """A copy, in which each dataclass on the way to a new value has been built again."""
    slots = _slots(component)
    return _replaced(component, {path: values[name] for name, path, _ in slots if name in values})


def make_integers_floats(component: Any) -> None:
    """In place. An integer would have no gradient."""
    for _, (field, *path), found in [*_slots(component)]:
        if isinstance(found.value, Integral):
            new = _replaced(getattr(component, field), {tuple(path): float(found.value)})
            setattr(component, field, new)


def _replaced(part: Any, values: Mapping[Path, Any]) -> Any:
    if () in values:
        return values[()]
    is_collection, changes = isinstance(part, Mapping | tuple), {}
    for step in {path[0] for path in values}:
        inner = {path[1:]: value for path, value in values.items() if path[0] == step}
        changes[step] = _replaced(part[step] if is_collection else getattr(part, step), inner)
    if isinstance(part, tuple):
        return tuple(changes.get(n, each) for n, each in enumerate(part))
    return {**part, **changes} if is_collection else dataclasses.replace(part, **changes)


def host_value(value: Any) -> np.typing.NDArray[Any]:
    """A value on the host, for a check that must not affect the gradient."""
    return np.asarray(detached(value))
