"""Declarations of a model's parameters: the physical inputs that have a name and units.

A model is a dataclass whose components, such as its drag, are dataclasses too. Each declares its
fields with `parameter` or `constant`, which store metadata on the field. `parameters_of` and
`with_parameters` walk the nested dataclasses and use that metadata to list or replace parameters.
"""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .detaching import detached

#: The attribute names, dict keys and tuple indices that lead from a component to a parameter.
Path: TypeAlias = tuple[Any, ...]

# Common bounds of parameters.
UNBOUNDED = -math.inf, math.inf
NOT_NEGATIVE = 0.0, math.inf
POSITIVE = sys.float_info.min, math.inf


class Parameter(NamedTuple):
    """A parameter holds the value of a physical input, with its units and description.

    Attributes
    ----------
    value : float, Array, Field or TimeSeries
        The current value.
    units : str
        The units of the value, such as "m s-1".
    meaning : str
        A short description, for labels and reports.
    bounds : tuple of float, default (-inf, inf)
        The lowest and highest valid values.
    is_forcing : bool, default False
        Whether every step reads the value again, so that it can vary in time.
    """

    value: Any
    units: str
    meaning: str
    bounds: tuple[float, float] = UNBOUNDED
    is_forcing: bool = False


def parameter(
    units: str,
    meaning: str,
    bounds: tuple[float, float] = UNBOUNDED,
    *,
    name: str | None = None,
    forcing: bool = False,
    **options: Any,
) -> Any:
    """Declare a dataclass field as a parameter.

    `units`, `meaning`, `bounds` and `forcing` become the attributes of its `Parameter`, and `name`
    defaults to the name of the field. `options` go to `dataclasses.field`. In a component that is
    held by a `parts_by_key` field, the strings may contain `{key}` and `{units}`.
    """
    labels = name, units, meaning, bounds, forcing
    return dataclasses.field(metadata={"parameter": labels}, **options)


def parameters_by_key(labels: Callable[[str], tuple[str, str]], **options: Any) -> Any:
    """Declare a dataclass field as a dict of parameters, each named by its key.

    `labels(key)` returns the units and the meaning of one parameter.
    """
    return dataclasses.field(metadata={"parameters": labels}, **options)


def parts_by_key(units: Callable[[str], str], **options: Any) -> Any:
    """Declare a dataclass field as a dict that holds a tuple of components for each key.

    An example is the forcing terms of each variable. `units(key)` returns that variable's units.
    """
    return dataclasses.field(metadata={"parts": units}, **options)


def constant(*, labels: bool = False, **options: Any) -> Any:
    """Declare a dataclass field that is not differentiated.

    The field is None in a gradient. With `labels=True` it keeps its value there instead, as the
    times of a series do, because they label the gradient too.
    """
    return dataclasses.field(metadata={"constant": True, "labels": labels}, **options)


def _walk_parameters(
    part: Any, path: Path = (), **substitutions: str
) -> Iterator[tuple[str, Path, Parameter]]:
    """Yield the name, path and `Parameter` of each parameter in nested dataclasses."""
    for field in dataclasses.fields(part) if dataclasses.is_dataclass(part) else ():
        value, field_path, metadata = getattr(part, field.name), (*path, field.name), field.metadata
        if value is None or metadata.get("constant"):
            continue
        if "parameter" in metadata:
            *texts, bounds, forcing = metadata["parameter"]
            name, units, meaning = (
                (text or field.name).format_map(substitutions) for text in texts
            )
            yield name, field_path, Parameter(value, units, meaning, bounds, forcing)
        elif "parameters" in metadata:
            for key, item in value.items():
                yield key, (*field_path, key), Parameter(item, *metadata["parameters"](key))
        elif "parts" in metadata:
            for key, n in [(k, n) for k, parts in value.items() for n in range(len(parts))]:
                yield from _walk_parameters(
                    value[key][n], (*field_path, key, n), key=key, units=metadata["parts"](key)
                )
        else:
            yield from _walk_parameters(value, field_path, **substitutions)


def parameters_of(component: Any) -> dict[str, Parameter]:
    """Return the parameters of a dataclass and of those nested in it, by name."""
    table: dict[str, Parameter] = {}
    for name, _, declared in _walk_parameters(component):
        if table.setdefault(name, declared) is not declared:
            raise ValueError(f"two parameters of the model are called `{name}`")
    return table


def with_parameters(component: Any, values: Mapping[str, Any]) -> Any:
    """Return a copy of a dataclass in which the named parameters have new values.

    Each dataclass that contains a new value is constructed again, so its checks run.
    """
    slots = _walk_parameters(component)
    return _replace_at_paths(
        component, {path: values[name] for name, path, _ in slots if name in values}
    )


def make_integers_floats(component: Any) -> None:
    """Convert integer parameters to floats in place, because an integer has no gradient."""
    for _, (field, *path), declared in [*_walk_parameters(component)]:
        if isinstance(declared.value, Integral):
            new = _replace_at_paths(getattr(component, field), {tuple(path): float(declared.value)})
            setattr(component, field, new)


def _replace_at_paths(part: Any, values: Mapping[Path, Any]) -> Any:
    """Return a copy of nested dataclasses, dicts and tuples with a new value at each path."""
    if () in values:
        return values[()]
    is_collection, changes = isinstance(part, Mapping | tuple), {}
    for step in {path[0] for path in values}:
        inner = {path[1:]: value for path, value in values.items() if path[0] == step}
        changes[step] = _replace_at_paths(
            part[step] if is_collection else getattr(part, step), inner
        )
    if isinstance(part, tuple):
        return tuple(changes.get(n, item) for n, item in enumerate(part))
    return {**part, **changes} if is_collection else dataclasses.replace(part, **changes)


def host_value(value: Any) -> np.typing.NDArray[Any]:
    """Return a value as a NumPy array, for a check that must not affect the gradient."""
    return np.asarray(detached(value))
