"""Declarations of a model's parameters and variables, each with a name and units.

A model is a dataclass whose components, such as its drag, are dataclasses too. Each declares its
fields with `parameter`, `prognostic` or `constant`, which store metadata on the field.
`parameters_of` and `with_parameters` walk the nested dataclasses, and use that metadata to list or
replace parameters.
"""

from __future__ import annotations

import dataclasses
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from undertow.kernels import Array
from undertow.kernels.extend import current_recorder

from .detaching import detached, is_active
from .locations import CENTER, Location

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


class Declaration(NamedTuple):
    """What `parameter` or `prognostic` says of a dataclass field. They describe the attributes."""

    units: str
    meaning: str
    bounds: tuple[float, float] = UNBOUNDED
    name: str | None = None
    location: Location | None = None
    surface: bool = False
    always_field: bool = False
    forcing: bool = False
    is_prognostic: bool = False


def parameter(
    units: str,
    meaning: str,
    bounds: tuple[float, float] = UNBOUNDED,
    *,
    name: str | None = None,
    location: Location | None = None,
    surface: bool = False,
    always_field: bool = False,
    forcing: bool = False,
    **options: Any,
) -> Any:
    """Declare a field of a component's dataclass as a parameter, which can then be a control.

    A number stays a number. The model turns a function of position, a `DataArray` or an array that
    fits the grid into a `Field`, and any other array into an `Array`. Read a parameter that may be
    a number or a field with `operators.at`.

    Parameters
    ----------
    units : str
        The units, such as "m2 s-1", or "1" if there are none.
    meaning : str
        A short description, for labels and reports.
    bounds : tuple of float, default (-inf, inf)
        The lowest and highest valid values. The model checks them, and `tune` keeps within them.
    name : str, optional
        Its name among the model's parameters. By default it is the name of the field. In a
        forcing, `{key}` in the name or the meaning stands for the forced field, and `{units}` in
        the units for that field's units.
    location : tuple of str, optional
        Where the values lie if they vary in space, such as `W_FACE`. The default is `CENTER` or, in
        a forcing, the location of the forced field.
    surface : bool, default False
        Whether it is a map, with no levels.
    always_field : bool, default False
        Whether even a number becomes a field, so that its gradient is always a map.
    forcing : bool, default False
        Whether it may vary in time. It then always becomes a field, or a `TimeSeries` of them, and
        kernels see its value at the start of the step.
    **options
        Arguments of `dataclasses.field`, such as `default`.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from undertow.model import parameter
    >>> @dataclass
    ... class Background:
    ...     vertical_diffusivity: float = parameter("m2 s-1", "background mixing", default=1e-5)
    """
    if not (isinstance(units, str) and isinstance(meaning, str) and np.shape(bounds) == (2,)):
        raise TypeError(
            'a parameter is declared as `parameter("m2 s-1", "what it is", default=1e-5)`, with '
            "its units, its meaning and perhaps a pair of bounds"
        )
    declared = Declaration(units, meaning, bounds, name, location, surface, always_field, forcing)
    return dataclasses.field(metadata={"parameter": declared}, **options)


def prognostic(
    units: str,
    meaning: str,
    location: Location = CENTER,
    *,
    surface: bool = False,
    default: Any = 0.0,
) -> Any:
    """Declare a field of a closure's dataclass as a variable that the closure steps in time.

    It joins the model's state under the name of the field. So its halos are filled, it is written
    to output and restart files, it is checked for blow-ups, and its initial value can be a control.
    Advance it with the closure's `tendency` or `after_step`.

    Parameters
    ----------
    units : str
        The units, such as "m2 s-2".
    meaning : str
        A short description, for labels and reports.
    location : tuple of str, default CENTER
        Where it lies in each cell.
    surface : bool, default False
        Whether it is a map, with no levels.
    default : float or callable, default 0
        The initial value, if the closure is given none.
    """
    declared = Declaration(units, meaning, UNBOUNDED, None, location, surface, True, False, True)
    return dataclasses.field(metadata={"parameter": declared}, default=default)


def constant(*, labels: bool = False, **options: Any) -> Any:
    """Declare a field of a component's dataclass that is neither a control nor differentiated.

    Parameters
    ----------
    labels : bool, default False
        Whether a gradient keeps the value, as it does the times of a series, which label it too.
        Otherwise the field is None in a gradient.
    **options
        Arguments of `dataclasses.field`, such as `default`.
    """
    return dataclasses.field(metadata={"constant": True, "labels": labels}, **options)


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


def declaration_of(field: dataclasses.Field[Any], value: Any) -> Declaration | None:
    """Return a field's declaration. An undeclared float or array is a parameter with no units."""
    declared: Declaration | None = field.metadata.get("parameter")
    if field.metadata or not field.init:
        return declared
    is_array = isinstance(value, Array | np.ndarray) and value.dtype.kind == "f"
    is_whole_float = isinstance(value, Integral) and field.type in (float, "float")
    if (
        isinstance(value, float | np.floating)
        or is_array
        or is_whole_float
        or hasattr(value, "dims")
    ):
        return Declaration("1", field.name.replace("_", " "))
    return None


class _Found(NamedTuple):
    """A parameter in a model. `owner` is the class that declares it, if that is one of a tuple."""

    name: str
    path: Path
    parameter: Parameter
    owner: type | None = None


def _walk(
    part: Any, path: Path, is_listed: bool, substitutions: dict[str, str]
) -> Iterator[_Found]:
    """Yield each parameter in nested dataclasses, under the name that it is declared with."""

    def filled(text: str) -> str:
        return re.sub(r"\{(key|units)\}", lambda m: substitutions.get(m[1], m[0]), text)

    for field in dataclasses.fields(part) if dataclasses.is_dataclass(part) else ():
        value, here, metadata = getattr(part, field.name, None), (*path, field.name), field.metadata
        if value is None or metadata.get("constant"):
            continue
        if declared := declaration_of(field, value):
            labels = filled(declared.units), filled(declared.meaning)
            found = Parameter(value, *labels, declared.bounds, declared.forcing)
            owner = type(part) if is_listed and not declared.is_prognostic else None
            yield _Found(filled(declared.name or field.name), here, found, owner)
        elif "parameters" in metadata:
            for key, item in value.items():
                yield _Found(key, (*here, key), Parameter(item, *metadata["parameters"](key)))
        elif "parts" in metadata:
            for key, n in [(k, n) for k, parts in value.items() for n in range(len(parts))]:
                names = {"key": key, "units": metadata["parts"](key)}
                yield from _walk(value[key][n], (*here, key, n), True, names)
        elif isinstance(value, tuple):
            for n, member in enumerate(value):
                yield from _walk(member, (*here, n), True, substitutions)
        else:
            yield from _walk(value, here, is_listed, substitutions)


def _walk_parameters(component: Any) -> list[_Found]:
    """Return the parameters of a model, each under a name of its own.

    A closure or a forcing gives way in a clash. It gets a number if an earlier one of its class has
    the name, and otherwise the name of its class as a prefix.
    """
    everything = [*_walk(component, (), False, {})]
    owners: dict[str, type | None] = {}
    for found in everything:
        if found.owner is None:
            if found.name in owners:
                raise ValueError(f"two parameters of the model are called `{found.name}`")
            owners[found.name] = None
    for n, found in enumerate(everything):
        if found.owner is not None:
            stem, count = found.name, 1
            if owners.get(stem, found.owner) is not found.owner:
                prefix = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", found.owner.__name__).lower()
                stem = f"{prefix}_{stem}"
            name = stem
            while name in owners:
                name = f"{stem}_{(count := count + 1)}"
            owners[name], everything[n] = found.owner, found._replace(name=name)
    return everything


def parameters_of(component: Any) -> dict[str, Parameter]:
    """Return the parameters of a dataclass and of those nested in it, by name."""
    return {found.name: found.parameter for found in _walk_parameters(component)}


def prognostic_fields(*components: Any) -> dict[str, Any]:
    """Return the values of the prognostic fields that some components declare, by name."""
    return {
        field.name: getattr(component, field.name)
        for component in components
        if dataclasses.is_dataclass(component)
        for field in dataclasses.fields(component)
        if "parameter" in field.metadata and field.metadata["parameter"].is_prognostic
    }


def with_parameters(component: Any, values: Mapping[str, Any]) -> Any:
    """Return a copy of a dataclass in which the named parameters have new values.

    Each dataclass that contains a new value is constructed again, so its checks run.
    """
    changed = [found for found in _walk_parameters(component) if found.name in values]
    return _replace_at_paths(component, {found.path: values[found.name] for found in changed})


def make_integers_floats(component: Any) -> None:
    """Convert integer parameters to floats in place, because an integer has no gradient."""
    for _, (field, *path), declared, _ in _walk_parameters(component):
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


def host_view(value: Any) -> np.typing.NDArray[Any]:
    """Return a value for an immediate test, without the copy that `host_value` records."""
    return value.control_flow_view() if isinstance(value, Array) else np.asarray(value)


def host_value(value: Any) -> np.typing.NDArray[Any]:
    """Return a value as a NumPy array, for a check that must not affect the gradient."""
    # NumPy gets a copy anyway, so another is needed only to take the value off a tape.
    return np.asarray(detached(value) if current_recorder() or is_active(value) else value)
