"""A floor on the surface temperature, which stands in for sea ice."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.kernels import index, kernel, launch
from undertow.kernels.extend import KernelArray
from undertow.model.core.parameters import parameter
from undertow.model.core.types import Number, State
from undertow.model.grids import Grid


@kernel
def _raise_top_level(T: KernelArray, least: Number) -> None:
    j, i = index()
    T[0, j, i] = least if T[0, j, i] < least else T[0, j, i]


@dataclass(frozen=True)
class Freezing:
    """A stand-in for sea ice, which raises the top level to the freezing point before each step.

    It adds heat that nothing accounts for, and it does not change the salinity. A raised value
    forgets its past, so no gradient passes through it. Pass it as a `closure` of
    `HydrostaticModel`.

    Parameters
    ----------
    temperature : float, default -1.9
        The freezing point in °C. Among the model's parameters it is called `freezing_point`.
    """

    applies_to = ("T",)

    temperature: Number = parameter("degC", "freezing point", name="freezing_point", default=-1.9)

    def before_step(self, grid: Grid, state: State) -> None:
        """Raise the top level's temperature on `grid`, in the `state`."""
        launch(grid.arch, grid, "xy", _raise_top_level, state.T, self.temperature)
