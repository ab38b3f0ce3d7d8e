"""Define `Penalty`, a prior that is written as a term of J."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from undertow.model import Field
from undertow.model.core.types import FieldLike
from undertow.model.fields.time_series import fields_in
from undertow.model.models.base import Model

from .base import Diagnostic, Objective


@dataclass(frozen=True, eq=False)
class Penalty(Objective):
    """The sum of `(correction / prior)**2` over a correction to a parameter, which starts from 0.

    This is the penalty of `Control(parameter, prior=prior)` as a term of J, as MITgcm counts it.
    Use it to reproduce a published cost, and otherwise prefer `Control`. `tune` takes it for the
    control's prior. If it has a factor, the errors are those of the cost divided by that factor.

    Parameters
    ----------
    parameter : str
        One of the names in `model.parameters()`, but not a field of the state.
    prior : float, array, callable or xarray.DataArray
        The standard deviation of the correction, in the parameter's units. For a field it is
        anything that `Field.set` takes. It must be positive in the sea.
    name : str, default ""
        What the term is called in results. By default it is named after the parameter.

    Examples
    --------
    >>> from undertow.experiments import Penalty
    >>> penalty = Penalty("heat_flux", 30.0)
    """

    parameter: str
    prior: FieldLike = dataclasses.field(repr=False)

    def labels(self, model: Model) -> tuple[str, str]:
        """Return the units "1", and a name that says which parameter of `model` is penalised."""
        return "1", f"penalty on {model.parameters()[self.parameter].meaning}"

    def diagnostic(self, model: Model) -> Diagnostic:
        """Return a function that computes the penalty, with the prior on the grid of `model`."""
        known = [name for name in model.parameters() if name not in model.state()]
        if self.parameter not in known:
            raise ValueError(f"a penalty is on one of {', '.join(known)}, not `{self.parameter}`")
        if fields := fields_in(model.parameters()[self.parameter].value):
            grid, location = fields[0].grid, fields[0].location
            prior = Field(grid, location, self.prior).to_numpy()
            prior = np.where(grid.is_wet(location), prior, 1)
        else:
            prior = np.array(self.prior, float)
        if model.grid.arch.ranks.any(not (prior > 0).all()):
            raise ValueError(f"the prior in the penalty on `{self.parameter}` must be positive")
        weights = (
            Field(grid, location, prior**-2) if fields else model.grid.arch.local.array(prior**-2)
        )

        def penalty(model: Model) -> Any:
            value = model.parameters()[self.parameter].value
            return sum((weights * part**2).sum() for part in fields_in(value) or [value])

        return penalty
