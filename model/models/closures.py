"""The part of a model that runs its closures and forcings, whichever model that is.

It checks them and puts their inputs on the grid. During a step it builds the `state` that they
read, and turns their members into terms for the model's own kernels.
"""

from __future__ import annotations

import functools
import keyword
from collections import namedtuple
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from undertow.kernels import Array, index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.boundaries.halos import fill_halos
from undertow.model.core.locations import Location
from undertow.model.core.parameters import Parameter, host_value, parameters_of, prognostic_fields
from undertow.model.core.types import Number, State
from undertow.model.fields.field import Field, keep_the_sea
from undertow.model.fields.placement import place_inputs
from undertow.model.fields.time_series import TimeInterpolator
from undertow.model.grids import Grid
from undertow.model.physics.forcing.user_forcing import Forcing
from undertow.model.physics.protocol import (
    COEFFICIENTS,
    FLUXES,
    METHODS,
    Diagnostic,
    check_closure,
    diagnostics_of,
    member,
    takes_name,
)

from .base import as_forcing_mapping
from .terms import Term, tabulate

# A field may not share its name with a coordinate or another variable in the model's files, or with
# a member of the state that the built-in components read.
RESERVED_NAMES = """u v w eta depth time iteration last_dt x y z lat lon area thickness ends
stratification locations""".split()


def check_field_name(name: object, what: str) -> None:
    """Raise `ValueError` unless a tracer or a closure's field can have this name."""
    is_a_name = isinstance(name, str) and name.isidentifier() and name[0] != "_"
    if not is_a_name or keyword.iskeyword(str(name)) or name in RESERVED_NAMES:
        raise ValueError(
            f"{what} cannot be called {name!r}; use a Python identifier that does not "
            f"start with an underscore and is not one of {', '.join(RESERVED_NAMES)}"
        )


def _as_tuple(given: object) -> tuple[Any, ...]:
    if isinstance(given, list | tuple):
        return tuple(part for item in given for part in _as_tuple(item))
    return () if given is None else (given,)


def placed_closures(
    given: object, grid: Grid, taken: Collection[str], unsupported: Collection[str] = ()
) -> tuple[Any, ...]:
    """Check a model's `closure` argument, and return a tuple of closures that are on the grid.

    `taken` holds the names that the model has already. It has no use for `unsupported` members.
    """
    closures, names = _as_tuple(given), set(taken)
    for closure in closures:
        check_closure(closure)
        kind = type(closure).__name__
        for name in unsupported:
            if member(closure, name) is not None:
                raise ValueError(
                    f"{kind} has `{name}`, which needs a model with levels and tracers"
                )
        for name in (*prognostic_fields(closure), *dict(diagnostics_of(closure))):
            check_field_name(name, f"a field of {kind}")
            if name in names:
                raise ValueError(
                    f"{kind} has a field `{name}`, but the model has that name already"
                )
            names.add(name)
    return tuple(place_inputs(closure, grid, locations=COEFFICIENTS) for closure in closures)


def placed_forcing(given: object, fields: Mapping[str, Field]) -> dict[str, tuple[Any, ...]]:
    """Check a model's `forcing` argument, and return each field's terms, on the grid."""
    placed = {}
    for name, terms in as_forcing_mapping(given).items():
        if name not in fields:
            raise ValueError(f"there is no `{name}` to force; the model has {', '.join(fields)}")
        field = fields[name]
        checked = [_as_forcing(term, name, field.grid) for term in _as_tuple(terms)]
        placed[name] = tuple(place_inputs(term, field.grid, field.location) for term in checked)
    return placed


def _as_forcing(term: Any, name: str, grid: Grid) -> Any:
    if not hasattr(term, "tendency"):
        if not callable(term):
            raise TypeError(
                f"a forcing of {name} must be SurfaceFlux(...), SurfaceRestoring(...), "
                "Sponge(...), "
                f"Forcing(...), a function, or an object with a method `tendency`, not {term!r}"
            )
        return Forcing(term)
    check_closure(term, f"a forcing of {name}")
    others = [n for n in METHODS if n not in ("tendency", "damping_rate") and member(term, n)]
    if others := [*others, *prognostic_fields(term), *dict(diagnostics_of(term))]:
        raise TypeError(f"{type(term).__name__} has `{others[0]}`, so pass it as a `closure`")
    if getattr(term, "at_surface", False) and not grid.z_faces:
        raise ValueError(f"{type(term).__name__} acts on a top level, and `{name}` has no levels")
    return term


def diagnostic_outputs(
    closures: Iterable[object], compute: Callable[[str], Field]
) -> dict[str, Parameter]:
    """Return the outputs for the closures' diagnostics, given a function that computes one."""
    return {
        name: Parameter(functools.partial(compute, name), declared.units, declared.meaning)
        for closure in closures
        for name, declared in diagnostics_of(closure)
    }


@functools.cache
def _state_class(names: tuple[str, ...]) -> Callable[..., Any]:
    """Return a named tuple class. Kernels are compiled for each class, so it is made only once."""
    return namedtuple("State", names)


@kernel
def compute_columns(out: KernelArray, grid: Any, method: Callable[..., None], state: State) -> None:
    """Call the method of a diagnostic for each column."""
    method(*index(), grid, state, out)


class _Member(NamedTuple):
    """A closure's number, field or bound method, with the fields that it applies to."""

    value: Any
    is_method: bool
    takes_name: bool
    fields: Collection[str]
    is_explicit: bool  # for a vertical coefficient
    is_at_surface: bool  # for a tendency
    is_steady: bool


def _fields_acted_on(closure: object, stepped: Collection[str]) -> tuple[str, ...]:
    """Return the fields that a closure applies to, if each of its members is clear about that."""
    kind, allowed = type(closure).__name__, (*stepped, *prognostic_fields(closure))
    named = _as_tuple(getattr(closure, "applies_to", None))
    if unknown := [name for name in named if name not in allowed]:
        raise ValueError(
            f"{kind} applies to `{unknown[0]}`, but in this model it can act only on "
            f"{', '.join(allowed)}"
        )
    tracers = [name for name in stepped if name not in ("u", "v")]
    for role in (*COEFFICIENTS, *FLUXES, "tendency"):
        if (value := member(closure, role)) is None:
            continue
        targets = allowed if role == "tendency" else ("u", "v") if "viscosity" in role else tracers
        if named and not set(named) & set(targets):
            raise ValueError(
                f"the model would ignore `{kind}.{role}`, which acts on "
                f"{', '.join(targets) or 'tracers'}, because `applies_to` names none of them"
            )
        if not (named or role in COEFFICIENTS or takes_name(value) or len(targets) < 2):
            raise ValueError(
                f"`{kind}.{role}` would be the same for {', '.join(targets)}. Give it a last "
                "argument `name`, or list the fields in the class's `applies_to`"
            )
    return named or allowed


class Closures:
    """A model's closures and forcings, as one run uses them.

    It does not keep the model. Otherwise a `program` that uses it would see the model's clock
    change, and could not be replayed. `fields` is the model's state, and `stepped` names the part
    of that which any closure's tendency may act on.
    """

    def __init__(
        self,
        grid: Grid,
        fields: Mapping[str, Field],
        stepped: Collection[str],
        closures: Iterable[Any],
        forcing: Mapping[str, tuple[Any, ...]] | None,
        interpolator: TimeInterpolator,
    ) -> None:
        self._grid, self._fields = grid, dict(fields)
        self._locations = _state_class(tuple(fields))(*(f.location for f in fields.values()))
        self._members: dict[str, list[_Member]] = {name: [] for name in (*METHODS, "forcing")}
        self._diagnostics: dict[str, tuple[Any, Diagnostic]] = {}
        for original in closures:
            closure = interpolator.of(original)
            fields_acted_on = _fields_acted_on(original, stepped)
            for name in METHODS:
                self._add_member(name, name, closure, fields_acted_on)
            for name, declared in diagnostics_of(closure):
                self._diagnostics[name] = getattr(closure, name), declared
        for field, terms in (forcing or {}).items():
            for term in map(interpolator.of, terms):
                self._add_member("forcing", "tendency", term, (field,))
                self._add_member("damping_rate", "damping_rate", term, (field,))

    def _add_member(self, role: str, name: str, part: Any, fields: Collection[str]) -> None:
        if (value := member(part, name)) is None:
            return
        if (
            name in COEFFICIENTS
            and isinstance(value, Field)
            and value.location != value.grid.place(COEFFICIENTS[name])
        ):
            raise ValueError(f"`{name}` of {type(part).__name__} must lie at {COEFFICIENTS[name]}")
        is_explicit = getattr(part, f"explicit_{name.removeprefix('vertical_')}", False)
        varies = callable(value) or any(p.is_forcing for p in parameters_of(part).values())
        at_surface = getattr(part, "at_surface", False)
        flags = callable(value), takes_name(value), fields, is_explicit, at_surface, not varies
        self._members[role].append(_Member(value, *flags))

    def state(self, supplied: Mapping[str, Any]) -> State:
        """Return the state with what the model supplies, and with no diagnostics computed yet."""
        members = {**self._fields, **dict.fromkeys(self._diagnostics), "locations": self._locations}
        # The prognostic fields come first, in the order of `locations`.
        members |= {name: value for name, value in supplied.items() if name not in members}
        return _state_class(tuple(members))(*members.values())

    def diagnose(self, state: State, last: str | None = None) -> State:
        """Return the state with the diagnostics, of which `last` may name the last one wanted."""
        grid = self._grid
        for name, (method, declared) in self._diagnostics.items():
            term: Term = method, state
            if declared.scope == "host":
                term = (method(grid, state),)
            elif declared.scope == "column":
                part = grid.surface if declared.surface else grid
                term = (grid.arch.zeros(part.shape, grid.dtype, part.halo),)
                args = *term, grid.metrics, method, state
                launch(grid.arch, None, grid.surface.shape, compute_columns, *args)
            location = declared.location[-2:] if declared.surface else declared.location
            state = state._replace(**{name: tabulate(grid, location, [term], declared.surface)})
            if name == last:
                break
        return state

    def diagnostic_field(self, state: State, name: str) -> Field:
        """Return one diagnostic as a new `Field`."""
        declared, values = self._diagnostics[name][1], getattr(self.diagnose(state, name), name)
        if declared.surface:
            return Field(self._grid.surface, declared.location[-2:], values)
        return Field(self._grid, declared.location, values)

    def _select(self, role: str, field: str | None, **flags: bool) -> list[_Member]:
        return [
            found
            for found in self._members[role]
            if (field is None or field in found.fields)
            and all(getattr(found, flag) == value for flag, value in flags.items())
        ]

    def terms(self, role: str, state: State, field: str | None = None, **flags: bool) -> list[Term]:
        """Return a term for each member in a role, such as "flux_x", that applies to a field.

        `flags` select members by the attributes of `_Member`.
        """
        return [
            (found.value, *[state] * found.is_method, *[field] * found.takes_name)
            for found in self._select(role, field, **flags)
        ]

    def has(self, role: str, field: str | None = None, **flags: bool) -> bool:
        """Return whether `terms` would return any."""
        return bool(self._select(role, field, **flags))

    def groups(self, role: str, fields: Iterable[str], **flags: bool) -> list[tuple[str, ...]]:
        """Group the fields that have a coefficient by whether it is sure to be the same."""
        groups: dict[Any, list[str]] = {}
        for field in fields:
            if members := self._select(role, field, **flags):
                key = tuple((id(found), found.takes_name and field) for found in members)
                groups.setdefault(key, []).append(field)
        return [*map(tuple, groups.values())]

    def coefficient(
        self, role: str, state: State, field: str, location: Location
    ) -> Array | Number:
        """Return the sum of a horizontal coefficient, as a number if it is uniform."""
        terms = self.terms(role, state, field)
        if all(len(term) == 1 and not getattr(term[0], "ndim", 0) for term in terms):
            first, *others = (term[0] for term in terms)
            return sum(others, first)
        return tabulate(self._grid, location, terms)

    def call(self, hook: str, state: State, *args: Number) -> None:
        """Call each closure's `before_step` or `after_step`, and make the state valid after it."""
        for found in self._members[hook]:
            found.value(self._grid, state, *args)
            for field in self._fields.values():
                masking = field, field, field.grid.metrics, field.location
                launch(field.arch, None, field.shape, keep_the_sea, *masking)
            for grid in dict.fromkeys((self._grid, self._grid.surface)):
                fill_halos(grid, *(f for f in self._fields.values() if f.shape == grid.shape))

    def damping_rate(self, field: str) -> float:
        """Return the highest rate at which a closure or a forcing says it damps a field, in s⁻¹."""
        rates = [
            host_value(found.value(self._grid)) for found in self._select("damping_rate", field)
        ]
        return max(map(self._grid.greatest, rates), default=0.0)
