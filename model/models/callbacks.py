"""Noticing what a callback has changed in a model, and making that ready for the next step."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from undertow.kernels import Array
from undertow.kernels.extend import (
    ArrayContents,
    Attribute,
    Buffer,
    Guards,
    Members,
    Variable,
    logical_time,
    structs,
)
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import fields_in

from .base import CLOCK, Model

_Function = TypeVar("_Function", bound=Callable[..., Any])


def read_only(function: _Function) -> _Function:
    """Mark one of our callbacks, or its `__call__`, as leaving nothing to tidy in the model."""
    vars(function)["is_read_only"] = True
    return function


def is_read_only(callback: Any) -> bool:
    marked = callback, type(callback).__call__
    return any("is_read_only" in getattr(function, "__dict__", ()) for function in marked)


def _variables(part: Any, label: str) -> Iterator[Variable]:
    members: Any = ()
    variable: Variable
    if dataclasses.is_dataclass(part):
        for name in (f.name for f in dataclasses.fields(part) if f.name not in CLOCK):
            yield (variable := Attribute(part, name, f"{label}.{name}"))
            if name != "grid":
                yield from _variables(variable.value, variable.label)
    elif isinstance(part, np.ndarray) and not part.dtype.hasobject:
        yield ArrayContents(part, label)
    elif isinstance(part, dict | list):
        yield (variable := Members(part, label))
        members = variable.value
    for member in part if isinstance(part, tuple) else members:
        yield from _variables(member, label)


class ModelWatch:
    """The objects that a model is made of now, to compare with those that it has later."""

    def __init__(self, model: Model) -> None:
        self._model, self._guards = model, Guards(_variables(model, "model"))
        state, self._mark = model.state(), logical_time()
        # Each array, and whether a stepper may have computed something from it in advance.
        self._arrays = [
            (array, not (parameter.is_forcing or name in state))
            for name, parameter in model.parameters().items()
            for array in fields_in(parameter.value) or [parameter.value]
            if isinstance(array, Array)
        ]
        self._buffers = [array.buffer for array, _ in self._arrays]
        self._ranks = model.grid.arch.ranks

    def mark(self) -> None:
        """Writes count as changes from now on."""
        self._mark = logical_time()

    def has_changed(self) -> bool:
        is_written = any(buffer.version > self._mark for buffer in self._buffers)
        return is_written or not self._guards.are_unchanged()

    def tidy(self) -> bool:
        """Take in the changes since the `mark`. True if that needs a new stepper and watch."""
        mark = self._mark
        # Memory that has been lent to CuPy can change unseen.
        changes = [buffer.version > mark or buffer.borrowed for buffer in self._buffers]
        changes.append(not self._guards.are_unchanged())
        if self._ranks.count > 1:  # a change may fall on some tiles alone
            changes = self._ranks.sum(np.array(changes)).tolist()
        if not any(changes):
            return False
        written = [pair for pair, changed in zip(self._arrays, changes, strict=False) if changed]
        if needs_a_stepper := changes[-1] or any(is_used_early for _, is_used_early in written):
            put_on_grid(self._model)
            self._model._tidy_fields()
        for array, _ in () if needs_a_stepper else written:
            if isinstance(array, Field):
                array.set(array)
        return bool(needs_a_stepper)


def is_on_grid(model: Model) -> bool:
    """False if the state or a forcing has been replaced by something that is not made of fields."""
    state = model.state()
    values = [p.value for name, p in model.parameters().items() if p.is_forcing or name in state]
    return all((found := fields_in(v)) and all(isinstance(f, Field) for f in found) for v in values)


def put_on_grid(model: Model) -> None:
    """Check and convert the model's parts as its constructor does. Fields that fit are kept."""
    seen: set[Buffer] = set()

    def merged(own: Any, checked: Any) -> Any:
        if isinstance(checked, Field):
            fits = isinstance(own, Field) and own.grid is checked.grid and own.buffer.writable
            if fits and own.location == checked.location and own.buffer not in seen:
                seen.add(own.buffer)
                return own
        elif own is not checked and type(own) is type(checked) and (new := structs.parts(checked)):
            old = dict(zip(*(structs.parts(own) or ((), ())), strict=True))
            values = {n: merged(old.get(n), value) for n, value in zip(*new, strict=True)}
            is_same = [*values] == [*old] and all(values[n] is old[n] for n in old)
            return own if is_same else structs.rebuilt(checked, [*values], [*values.values()])
        return checked

    for name, value in vars(dataclasses.replace(model)).items():  # type: ignore[type-var]
        setattr(model, name, merged(getattr(model, name, None), value))
