"""Detection of the changes that a callback makes to a model, so that the next step is valid.

A stepper relies on zeros over land and on filled halos, and it may have computed things from the
parameters in advance. After a callback writes to a field, the field is masked and its halo filled.
After it changes anything else, the model is checked again and needs a new stepper.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from undertow.kernels import Array
from undertow.kernels.extend import (
    ArrayContents,
    ArrayTree,
    Attribute,
    Buffer,
    Guards,
    Members,
    Variable,
    structs,
)
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import fields_in

from .base import CLOCK, Model

_Function = TypeVar("_Function", bound=Callable[..., Any])


def read_only(function: _Function) -> _Function:
    """Mark a built-in callback, or its `__call__`, as one that never changes the model."""
    vars(function)["is_read_only"] = True
    return function


def is_read_only(callback: Callable[..., object]) -> bool:
    """Return whether a callback has been marked with `read_only`."""
    marked = callback, type(callback).__call__
    return any("is_read_only" in getattr(function, "__dict__", ()) for function in marked)


def _variables(part: object, label: str) -> Iterator[Variable]:
    """Yield a guard variable for every attribute and container in a model, except the clock."""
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
    """A watch records the objects that make up a model, to detect later changes to them."""

    def __init__(self, model: Model) -> None:
        self._model, self._guards = model, Guards(_variables(model, "model"))
        state = model.state()
        # Each array, and whether a stepper may have computed something from it in advance.
        self._arrays = [
            (array, not (parameter.is_forcing or name in state))
            for name, parameter in model.parameters().items()
            for array in fields_in(parameter.value) or [parameter.value]
            if isinstance(array, Array)
        ]
        self._buffers = [array.buffer for array, _ in self._arrays]
        self._ranks = model.grid.arch.ranks
        self.mark()

    def mark(self) -> None:
        """Ignore all writes to arrays so far, so that only later ones count as changes."""
        self._versions = [buffer.version for buffer in self._buffers]

    def has_changed(self) -> bool:
        """Return whether an array has been written since `mark`, or an object has been replaced."""
        is_written = [buffer.version for buffer in self._buffers] != self._versions
        return is_written or not self._guards.are_unchanged()

    def apply_changes(self) -> bool:
        """Make the model valid again after any changes since `mark`.

        Return True if the caller must now build a new stepper and a new watch.
        """
        # CuPy can write to shared memory without changing its version.
        changes = [
            b.version != old or b.borrowed
            for b, old in zip(self._buffers, self._versions, strict=True)
        ]
        changes.append(not self._guards.are_unchanged())
        if self._ranks.count > 1:  # All ranks must agree, even if only some tiles changed.
            changes = self._ranks.sum(np.array(changes)).tolist()
        if not any(changes):
            return False
        self._model.note_write()
        written = [pair for pair, changed in zip(self._arrays, changes, strict=False) if changed]
        if needs_new_stepper := changes[-1] or any(is_precomputed for _, is_precomputed in written):
            reinitialise(self._model)
            self._model._mask_and_fill_halos()
        for array, _ in () if needs_new_stepper else written:
            if isinstance(array, Field):
                array.set(array)
        return bool(needs_new_stepper)


def has_only_fields(model: Model) -> bool:
    """Return False if a state field or a forcing has been replaced by another kind of value."""
    state = model.state()
    values = [p.value for name, p in model.parameters().items() if p.is_forcing or name in state]
    return all((found := fields_in(v)) and all(isinstance(f, Field) for f in found) for v in values)


def reinitialise(model: Model) -> None:
    """Check and convert a model's attributes in place, as its constructor does.

    Fields that are still valid are kept, so that references to them stay live.
    """
    seen: set[Buffer] = set()  # Two attributes must not end up sharing one buffer.

    def merged(own: ArrayTree, checked: ArrayTree) -> ArrayTree:
        if isinstance(checked, Field):
            is_valid = isinstance(own, Field) and own.grid is checked.grid and own.buffer.writable
            if is_valid and own.location == checked.location and own.buffer not in seen:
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
