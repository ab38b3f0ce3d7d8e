"""The base class of the models, which lists, replaces, checks and exports their parameters."""

from __future__ import annotations

import operator
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from undertow.kernels import Array, KernelError
from undertow.kernels.extend import Member, find_use_of_original, rebind_functions, structs
from undertow.model.core.dates import Epoch
from undertow.model.core.detaching import detached, leaving_the_tape
from undertow.model.core.parameters import (
    NOT_NEGATIVE,
    POSITIVE,
    Parameter,
    host_value,
    host_view,
    make_integers_floats,
    parameters_of,
    with_parameters,
)
from undertow.model.core.types import FieldLike, Mask
from undertow.model.fields.field import Field
from undertow.model.fields.time_series import fields_in
from undertow.model.grids import Grid
from undertow.model.physics.closures.viscosity import Viscosity
from undertow.model.physics.forcing.wind import WindStress
from undertow.model.physics.protocol import METHODS, check_scheme
from undertow.model.timesteppers.stepper import Stepper

if TYPE_CHECKING:
    import xarray as xr

# The attributes that track the progress of a run. They are not part of a model's configuration.
CLOCK = "time", "iteration", "last_dt", "run_id"

# The allowed values of the components that several models have.
_COMMON_CHOICES: dict[str, tuple[type | str | None, ...]] = {
    "wind_stress": (WindStress, None),
    "viscosity": (Viscosity, None),
    "walls": ("free-slip", "no-slip"),
}


def _require_grid(scheme: object, grid: Grid) -> None:
    if not isinstance(grid, needed := getattr(scheme, "grid_kind", Grid)):
        raise ValueError(f"{type(scheme).__name__} needs {needed.description}")


def new_run_id() -> str:
    """Return a random identifier for a run."""
    return uuid.uuid4().hex


def as_forcing_mapping(forcing: object) -> Mapping[str, Any]:
    """Return a model's `forcing` argument as a mapping, or raise `TypeError` if it is not one."""
    if not isinstance(forcing, Mapping | None):
        raise TypeError(f'forcing must be a dict by field, as in {{"u": ...}}, not {forcing!r}')
    return forcing or {}


class Model:
    """The base class of all models.

    A model is a dataclass that holds a grid, physical components, the prognostic fields and a
    clock. A subclass defines `state`, `kinetic_energy`, `max_stable_dt` and `stepper`, and its
    `__post_init__` converts its inputs to fields and checks them.
    """

    # The fraction of `max_stable_dt` that `dt_for` uses, which leaves a margin.
    default_cfl: ClassVar[float]
    # The field whose final value is saved with a sensitivity.
    primary_field: ClassVar[str] = "eta"
    # Whether `max_stable_dt` and `stepper` take an acceleration, for a shorter step of momentum.
    can_accelerate: ClassVar[bool] = False
    # The part of `history` that only some schemes keep. A `last_dt` of 0 starts it afresh.
    optional_history: ClassVar[tuple[str, ...]] = ()

    grid: Grid
    time: float
    iteration: int
    run_id: str  # tells this run's files from those of other runs
    epoch: Epoch | None = None  # the date of time 0

    @property
    def date(self) -> Any:
        """The date on the model's clock as a `cftime.datetime`, or None without a `start_date`."""
        return self.epoch and self.epoch.date_at(self.time)

    def state(self) -> dict[str, Field]:
        """Return the prognostic fields, which a step advances, by name.

        Returns
        -------
        dict of str to Field
            The model's own fields, not copies.
        """
        raise NotImplementedError

    def history(self) -> dict[str, Any]:
        """Return what the time stepper remembers of earlier steps, which a restart must save.

        Returns
        -------
        dict of str to Array or float
            The arrays, and the attributes that are numbers, by name.
        """
        return {}

    def outputs(self) -> dict[str, Parameter]:
        """Return the fields that can be written to a file or used in an objective.

        Returns
        -------
        dict of str to Parameter
            The state and any diagnostic fields, with their units. The `value` of a diagnostic is a
            function that computes it.
        """
        table = self.parameters()
        return {name: table[name] for name in self.state()}

    def default_outputs(self) -> list[str]:
        """Return the names of the outputs that are written if none are named."""
        return [*self.outputs()]

    def field(self, name: str) -> Field:
        """Return the current value of a prognostic or diagnostic field.

        Parameters
        ----------
        name : str
            A key of `outputs()`, such as "u".

        Returns
        -------
        Field
            The model's own field if it is prognostic, and otherwise a newly computed one.

        Raises
        ------
        ValueError
            If the model has no such field.
        """
        if name in (state := self.state()):
            return state[name]
        if name not in (outputs := self.outputs()):
            raise ValueError(f"the model has no field `{name}`; it has {', '.join(outputs)}")
        computed: Field = outputs[name].value()
        return computed

    def relief(self) -> dict[str, Parameter]:
        """Return the topography, which is saved with the model's results.

        Returns
        -------
        dict of str to Parameter
            The `depth` of the sea or the `orography`, in m, or nothing if the model has neither.
        """
        return {}

    def kinetic_energy(self) -> Array:
        """Return the kinetic energy of each cell, divided by the density.

        Returns
        -------
        Array
            The energy per unit area in m³ s⁻² or, on a grid with levels, per unit volume in m² s⁻².
        """
        raise NotImplementedError

    def energy_weights(self) -> dict[str, Any]:
        """Return the weights of the energy norm of a small perturbation.

        Returns
        -------
        dict
            A number or a map for each field. The energy in J kg⁻¹ is the sum over the fields of the
            mean of `weight * perturbation**2 / 2`. By default only `u` and `v` count.
        """
        return {"u": 1.0, "v": 1.0}

    def max_stable_dt(self) -> float:
        """Return an estimate of the longest stable time step, in s."""
        raise NotImplementedError

    def stepper(self, max_dt: float) -> Stepper:
        """Build the function that takes one time step. `Simulation` calls this.

        Parameters
        ----------
        max_dt : float
            The longest step that the function will be asked to take, in s.

        Returns
        -------
        callable
            `step(time, dt)` advances the state in place, but not the clock. It is valid only for
            the parameters as they are now.
        """
        raise NotImplementedError

    def note_write(self) -> None:
        """Tell the time step that a field has been written. `Simulation` does so for callbacks."""

    def parameters(self) -> dict[str, Parameter]:
        """Return every physical input of the model and its components, including the state.

        These are the names that `with_parameters` takes and that can be the controls of an
        experiment. Printing the model shows them as a table.

        Returns
        -------
        dict of str to Parameter
            The value, units, meaning and bounds of each input, by name.
        """
        return parameters_of(self)

    def controls(self) -> dict[str, Parameter]:
        """Return everything that `with_parameters` takes, and that an experiment can control.

        Returns
        -------
        dict of str to Parameter
            The `parameters()`, and in a spectral model also the wind `u` and `v`.
        """
        return self.parameters()

    def state_change(self, **changes: Array) -> dict[str, Array]:
        """Return the change of the state that makes some changes in other fields.

        Parameters
        ----------
        **changes : Array
            Changes of the controls that are not parameters, such as a spectral model's wind.

        Returns
        -------
        dict of str to Array
            The change of each field of the state that is affected. It is linear in `changes`.
        """
        return {}

    def with_parameters(self, /, **values: FieldLike) -> Self:
        """Return an independent copy of the model, with some of its parameters replaced.

        The copy has the same clock and a new `run_id`. A forcing function that closes over the
        model or one of its fields reads the copy's fields when it runs in the copy.

        Parameters
        ----------
        **values
            The new values, by their names in `controls()`, in any form that the constructor
            takes.

        Returns
        -------
        Model
            The copy, which has the same class.

        Raises
        ------
        TypeError
            If the model has no parameter of a given name.
        ValueError
            If a new value is invalid.
        KernelError
            If a forcing would still read the original model, for example through a global variable.
        """
        if unknown := values.keys() - (known := self.parameters()).keys():
            raise TypeError(
                f"this model has no {', '.join(sorted(unknown))}; its parameters are "
                f"{', '.join(known)}"
            )
        copy: Self
        copy, functions = rebind_functions(self, with_parameters(self, values))
        copy.run_id = new_run_id()
        if name := self._find_use_of_original(functions, copy, values):
            raise KernelError(
                f"a forcing reads `{name}`, which belongs to the original model, so a copy would "
                "not see its own. Use the forcing's `state` and `parameters`, or build the model "
                "and the forcing inside one function"
            )
        return copy

    def _find_use_of_original(
        self,
        functions: list[tuple[Callable[..., Any], str]],
        copy: Model,
        replaced: Iterable[str],
        are_given_the_copy: bool = False,
    ) -> str | None:
        """Return an expression by which a function reads this model instead of `copy`, if any."""
        table = self.parameters()
        parts = (
            self.state(),
            self.history(),
            [table[name].value for name in replaced if name in table],
        )
        mutable_ids = set(map(id, structs.leaves(parts)))

        def differs(member: Member) -> bool:
            if member.holder is self and member.name in CLOCK:
                return True
            return id(member.value) in mutable_ids and member.counterpart is not member.value

        return find_use_of_original(functions, self, copy, differs, are_given_the_copy)

    def set(self, /, **values: FieldLike) -> None:
        """Overwrite some of the prognostic fields in place.

        Parameters
        ----------
        **values : float, array, callable or xarray.DataArray
            The new values, by their names in `state()`, in any form that `Field.set` takes.

        Raises
        ------
        TypeError
            If a name is not in the state.
        ValueError
            If a value is not finite or does not fit the grid. The model is then unchanged.
        """
        state = self.state()
        if unknown := values.keys() - state.keys():
            raise TypeError(f"`set` takes {', '.join(state)}, not {', '.join(sorted(unknown))}")
        # Build a copy first, so that an invalid value leaves this model unchanged.
        checked = with_parameters(self, values).state()
        for name in values:
            state[name].set(checked[name])

    @leaving_the_tape("to_xarray")
    def to_xarray(self) -> xr.Dataset:
        """Return a labelled copy of the model's fields.

        No gradient flows through the copy, so this warns if the model is being differentiated.

        Returns
        -------
        xarray.Dataset
            The `default_outputs()` and the topography, with their units and NaN on land, and the
            model's time.
        """
        import xarray as xr

        outputs = self.outputs()
        table = {name: outputs[name] for name in self.default_outputs()} | self.relief()
        fields = {
            name: detached(value() if callable(value) else value).to_xarray(
                units=units, long_name=meaning
            )
            for name, (value, units, meaning, *_) in table.items()
        }
        clock = {"units": "s"} | (self.epoch.attributes if self.epoch else {})
        return xr.Dataset(fields, {"time": ((), self.time, clock)})

    def describe_blow_up(self) -> str | None:
        """Check whether the run has blown up, for example by producing NaN.

        Returns
        -------
        str or None
            What is wrong with the state and where, or None if it can still be stepped.
        """
        for problem, mask in self._invalid_cells().items():
            grid = self.grid if mask.ndim == 3 else self.grid.surface
            if count := grid.arch.ranks.sum(np.count_nonzero(mask)):
                cells = np.argwhere(mask)[:1]
                local_first = [tuple(map(operator.getitem, grid.nodes(), cell)) for cell in cells]
                found = [
                    place for places in grid.arch.ranks.allgather(local_first) for place in places
                ]
                # Pick the first cell in index order, in which z falls while y and x rise.
                first = min(found, key=lambda place: (np.negative(place[:-2]).sum(), place))
                named = zip(grid.dimensions()[::-1], first[::-1], strict=True)
                place = ", ".join(f"{name} {node:g}" for name, node in named)
                return f"{problem} in {count} cells, the first at {place}"
        return None

    def _invalid_cells(self) -> dict[str, Mask]:
        """Return a description of each way to blow up, with a mask of the cells that show it."""
        return {
            f"{name} is NaN or infinite": ~np.isfinite(host_view(field))
            for name, field in self.state().items()
        }

    def _check_components(self, **choices: tuple[type | str | None, ...]) -> None:
        """Check each named attribute against its allowed classes, strings or None."""
        for name in ("coriolis", "drag"):
            if (scheme := getattr(self, name, None)) is not None:
                check_scheme(scheme, name)
                _require_grid(scheme, self.grid)
        for name, allowed in (_COMMON_CHOICES | choices).items():
            if not hasattr(self, name):
                continue
            part, classes = getattr(self, name), [k for k in allowed if isinstance(k, type)]
            is_plain = part is None or isinstance(part, str)
            if not (part in allowed if is_plain else isinstance(part, tuple(classes))):
                listed = (f"{k.__name__}(...)" if k in classes else repr(k) for k in allowed)
                error = TypeError if classes else ValueError
                is_closure = hasattr(self, "closure") and any(hasattr(part, m) for m in METHODS)
                hint = "; pass it as a `closure`" if is_closure else ""
                raise error(f"{name} must be {' or '.join(listed)}, not {part!r}{hint}")

    def _check_parameters(self) -> None:
        """Check that every parameter is finite and within its bounds, at wet points."""
        make_integers_floats(self)
        for name, (value, _, meaning, bounds, _) in self.parameters().items():
            values = host_value(value)
            if fields := fields_in(value):
                values = values[..., fields[0].grid.is_wet(fields[0].location)]
            elif (values.ndim and not isinstance(value, Array)) or values.dtype.kind not in "fiu":
                raise TypeError(f"{name} ({meaning}) must be one number, not {value!r}")
            summary = (
                np.count_nonzero(~np.isfinite(values)),
                values.astype(float).min(initial=np.inf),
                values.astype(float).max(initial=-np.inf),
            )
            counts, minima, maxima = zip(*self.grid.arch.ranks.allgather(summary), strict=True)
            if bad := sum(counts):
                extent = f" at {bad} of its points" if fields else ""
                raise ValueError(f"{name} ({meaning}) is NaN or infinite{extent}")
            if (minimum := min(minima)) < bounds[0]:
                hint = (
                    "; mark dry cells with the grid's `land`" if name == "depth" and fields else ""
                )
                rules = {POSITIVE[0]: "must be positive", 0: "must not be negative"}
                rule = rules.get(bounds[0], f"must be at least {bounds[0]:g}")
                raise ValueError(f"{name} {rule}, but it is {minimum:g}{hint}")
            if max(maxima) > bounds[1]:
                raise ValueError(f"{name} must be at most {bounds[1]:g}, but it is {max(maxima):g}")

    def _mask_and_fill_halos(self) -> None:
        """Zero every field on land and fill its halo, because a step relies on both."""
        for value, *_ in self.parameters().values():
            for field in fields_in(value):
                field.set(field)

    def __repr__(self) -> str:
        table = self.parameters()
        rows = [("name", "value", "units", "bounds", "meaning")]
        for name, (value, units, meaning, bounds, _) in table.items():
            count = len(fields_in(value))
            shown = f"{count} fields" if count > 1 else "field"
            if not count:
                shown = "array" if host_value(value).ndim else f"{host_value(value):g}"
            limit = {POSITIVE: "> 0", NOT_NEGATIVE: ">= 0"}.get(bounds, "")
            rows.append((name, shown, units, limit, meaning))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        context = f"on {self.grid!r}, at t = {self.time:g} s" if self.grid else "gradient"
        return "\n".join([f"{type(self).__name__} {context}", *lines])
