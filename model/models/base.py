"""What every model can do: list and replace its parameters, check them, and export its state."""

from __future__ import annotations

import operator
import uuid
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from undertow.kernels import Array, KernelError
from undertow.kernels.extend import Member, find_use_of_original, rebind_functions, structs
from undertow.model.core.detaching import detached, leaving_the_tape
from undertow.model.core.parameters import (
    NOT_NEGATIVE,
    POSITIVE,
    Parameter,
    host_value,
    make_integers_floats,
    parameters_of,
    with_parameters,
)
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import fields_in
from undertow.model.grids import Grid
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.coriolis import BetaPlane, FPlane, SphericalCoriolis
from undertow.model.physics.drag import LinearDrag, QuadraticDrag
from undertow.model.physics.forcing.wind import WindStress
from undertow.model.timesteppers.stepper import Stepper

if TYPE_CHECKING:
    import xarray as xr

CLOCK = "time", "iteration", "last_dt", "run_id"  # the attributes that a run keeps up
_SHARED_PARTS: dict[str, tuple[Any, ...]] = {
    "coriolis": (FPlane, BetaPlane, SphericalCoriolis, None),
    "wind_stress": (WindStress, None),
    "drag": (LinearDrag, QuadraticDrag, None),
    "viscosity": (Viscosity, None),
    "walls": ("free-slip", "no-slip"),
}


def new_run_id() -> str:
    return uuid.uuid4().hex


def as_forcing_mapping(forcing: Any) -> Mapping[str, Any]:
    if not isinstance(forcing, Mapping | None):
        raise TypeError(f'forcing must be a dict by field, as in {{"u": ...}}, not {forcing!r}')
    return forcing or {}


class Model:
    """A dataclass of a grid, keyword parts, the state and a clock."""

    default_cfl: ClassVar[float]  # of `max_stable_dt`, that leaves a margin
    primary_field: ClassVar[str] = "eta"  # which a result shows of the end of a run

    grid: Grid
    time: float
    iteration: int
    run_id: str  # tells its files from those of other runs

    def state(self) -> dict[str, Field]:
        """The fields that a step advances."""
        raise NotImplementedError

    def history(self) -> dict[str, Any]:
        """Whatever else the next step depends on: arrays, and attributes that are numbers."""
        return {}

    def outputs(self) -> dict[str, Parameter]:
        """The fields that can be written out. A value may be a function that computes one."""
        table = self.parameters()
        return {name: table[name] for name in self.state()}

    def field(self, name: str) -> Field:
        """One of the `outputs()`, as it is now."""
        if name in (state := self.state()):
            return state[name]
        if name not in (outputs := self.outputs()):
            raise ValueError(f"the model has no field `{name}`; it has {', '.join(outputs)}")
        computed: Field = outputs[name].value()
        return computed

    def relief(self) -> dict[str, Parameter]:
        """The `depth` of the sea or the `orography`, which go with the model's results."""
        return {}

    def kinetic_energy(self) -> Array:
        """In each cell, over the density: per unit area, or with levels per unit volume."""
        raise NotImplementedError

    def max_stable_dt(self) -> float:
        raise NotImplementedError

    def stepper(self, longest: float) -> Stepper:
        """A function that takes a step of at most `longest`, for the parameters as they are now."""
        raise NotImplementedError

    def parameters(self) -> dict[str, Parameter]:
        """Every physical input by name, with its value, units, meaning and bounds."""
        return parameters_of(self)

    def with_parameters(self, /, **values: Any) -> Self:
        """An independent copy of the model, with some of its `parameters()` replaced.

        A forcing that closes over the model or one of its fields reads the copy's in the copy. One
        that would still read the original, as through a global variable, is refused.
        """
        if unknown := values.keys() - (known := self.parameters()).keys():
            raise TypeError(
                f"this model has no {', '.join(sorted(unknown))}; it has {', '.join(known)}"
            )
        copy: Self
        copy, functions = rebind_functions(self, with_parameters(self, values))
        copy.run_id = new_run_id()
        if name := self._find_use_by(functions, copy, values):
            raise KernelError(
                f"a forcing reads `{name}`, which belongs to the original model, so a copy would "
                "not see its own. Use the forcing's `state` and `parameters`, or build the model "
                "and the forcing inside one function"
            )
        return copy

    def _find_use_by(
        self,
        functions: list[tuple[Any, str]],
        copy: Model,
        replaced: Iterable[str],
        are_given_the_copy: bool = False,
    ) -> str | None:
        """How the named functions read something of this model that is different in a copy."""
        table = self.parameters()
        parts = self.state(), self.history(), [table[name].value for name in replaced]
        changing = set(map(id, structs.leaves(parts)))

        def differs(member: Member) -> bool:
            if member.holder is self and member.name in CLOCK:
                return True
            return id(member.value) in changing and member.twin is not member.value

        return find_use_of_original(functions, self, copy, differs, are_given_the_copy)

    def set(self, /, **values: Any) -> None:
        """Set any of the `state()`, each to anything that `Field.set` takes."""
        state = self.state()
        if unknown := values.keys() - state.keys():
            raise TypeError(f"`set` takes {', '.join(state)}, not {', '.join(sorted(unknown))}")
        checked = with_parameters(self, values).state()
        for name in values:
            state[name].set(checked[name])

    @leaving_the_tape("to_xarray")
    def to_xarray(self) -> xr.Dataset:
        """A copy of the `outputs()` and the relief, missing over land."""
        import xarray as xr

        table = self.outputs() | self.relief()
        fields = {
            name: detached(value() if callable(value) else value).to_xarray(
                units=units, long_name=meaning
            )
            for name, (value, units, meaning, *_) in table.items()
        }
        return xr.Dataset(fields, {"time": ((), self.time, {"units": "s"})})

    def fault(self) -> str | None:
        """What is wrong with the state, if it can no longer be stepped."""
        for what, where in self._faults().items():
            grid = self.grid if where.ndim == 3 else self.grid.surface
            if count := grid.arch.ranks.sum(np.count_nonzero(where)):
                cells = np.argwhere(where)[:1]
                mine = [tuple(map(operator.getitem, grid.nodes(), cell)) for cell in cells]
                # Heights fall with the level, and the other coordinates rise.
                found = [place for places in grid.arch.ranks.allgather(mine) for place in places]
                first = min(found, key=lambda place: (np.negative(place[:-2]).sum(), place))
                named = zip(grid.dimensions()[::-1], first[::-1], strict=True)
                place = ", ".join(f"{name} {node:g}" for name, node in named)
                return f"{what} in {count} cells, the first at {place}"
        return None

    def _faults(self) -> dict[str, np.typing.NDArray[np.bool_]]:
        return {
            f"{name} is NaN or infinite": ~np.isfinite(host_value(field))
            for name, field in self.state().items()
        }

    def _require_parts(self, **choices: tuple[Any, ...]) -> None:
        """Each attribute may be of some classes, or one of some strings, or perhaps None."""
        for name, allowed in (_SHARED_PARTS | choices).items():
            if not hasattr(self, name):
                continue
            part, kinds = getattr(self, name), [k for k in allowed if isinstance(k, type)]
            is_plain = part is None or isinstance(part, str)
            if not (part in allowed if is_plain else isinstance(part, tuple(kinds))):
                listed = (f"{k.__name__}(...)" if k in kinds else repr(k) for k in allowed)
                error = TypeError if kinds else ValueError
                raise error(f"{name} must be {' or '.join(listed)}, not {part!r}")
            if not isinstance(self.grid, needed := getattr(part, "grid_kind", Grid)):
                raise ValueError(f"{type(part).__name__} needs {needed.description}")

    def _require_physical_values(self) -> None:
        make_integers_floats(self)
        for name, (value, _, meaning, bounds, _) in self.parameters().items():
            values = host_value(value)
            if fields := fields_in(value):
                values = values[..., fields[0].grid.is_wet(fields[0].location)]
            elif values.ndim or values.dtype.kind not in "fiu":
                raise TypeError(f"{name} ({meaning}) must be one number, not {value!r}")
            summary = (
                np.count_nonzero(~np.isfinite(values)),
                values.astype(float).min(initial=np.inf),
            )
            counts, lows = zip(*self.grid.arch.ranks.allgather(summary), strict=True)
            if bad := sum(counts):
                where = f" at {bad} of its points" if fields else ""
                raise ValueError(f"{name} ({meaning}) is NaN or infinite{where}")
            if (least := min(lows)) < bounds[0]:
                hint = (
                    "; mark dry cells with the grid's `land`" if name == "depth" and fields else ""
                )
                rule = "must be positive" if bounds == POSITIVE else "must not be negative"
                raise ValueError(f"{name} {rule}, but it is {least:g}{hint}")

    def _tidy_fields(self) -> None:
        """A step relies on zeros over land and on filled halos, whatever has been written since."""
        for value, *_ in self.parameters().values():
            for field in fields_in(value):
                field.set(field)

    def __repr__(self) -> str:
        table = self.parameters()
        rows = [("name", "value", "units", "bounds", "meaning")]
        for name, (value, units, meaning, bounds, _) in table.items():
            count = len(fields_in(value))
            shown = (
                f"{count} fields" if count > 1 else "field" if count else f"{host_value(value):g}"
            )
            limit = {POSITIVE: "> 0", NOT_NEGATIVE: ">= 0"}.get(bounds, "")
            rows.append((name, shown, units, limit, meaning))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        where = f"on {self.grid!r}, at t = {self.time:g} s" if self.grid else "gradient"
        return "\n".join([f"{type(self).__name__} {where}", *lines])
