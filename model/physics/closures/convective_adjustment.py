"""Convective adjustment, as extra vertical diffusion where the water column is unstable."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from undertow.model.core.parameters import NOT_NEGATIVE, constant, parameter
from undertow.model.core.types import Number, State
from undertow.model.grids.metrics import LevelMetrics
from undertow.model.operators import at


@dataclass(frozen=True)
class ConvectiveAdjustment:
    """Extra vertical diffusion of tracers wherever dense water lies above light water.

    A hydrostatic model cannot overturn an unstable column by itself, so use this whenever the
    surface is cooled or made saltier. The diffusivity is added to that of `VerticalMixing` on faces
    where the squared buoyancy frequency N² is negative, and is stepped implicitly. It does not mix
    momentum, and does nothing in a model that has neither `T` nor `S`.

    Parameters
    ----------
    diffusivity : float, default 1
        The added diffusivity in m² s⁻¹, which must not be negative. Among the model's parameters it
        is called `convective_diffusivity`.
    ramp : float, optional
        A positive N² in s⁻². The added diffusivity then rises smoothly from none at N² = 0 to its
        full value at N² = `-ramp`. By default it switches on at once. A gradient does not include
        the effect of a switch flipping, so give a ramp if the onset of convection matters to your
        objective. The ramp itself is not differentiated.

    Raises
    ------
    ValueError
        If `ramp` is not positive.

    Examples
    --------
    >>> from undertow.model import ConvectiveAdjustment
    >>> convection = ConvectiveAdjustment(1.0, ramp=1e-7)
    >>> [convection.at(N2) for N2 in (1e-7, -0.5e-7, -2e-7)]
    [0.0, 0.5, 1.0]
    """

    diffusivity: Number = parameter(
        "m2 s-1", "convective diffusivity", NOT_NEGATIVE, name="convective_diffusivity", default=1.0
    )
    _: KW_ONLY
    ramp: float | None = constant(default=None)

    def __post_init__(self) -> None:
        if self.ramp is not None and not self.ramp > 0:
            raise ValueError(f"ramp must be a positive N², or None for a switch, not {self.ramp}")

    def at(self, squared_frequency: Number) -> Number:
        """Return the added diffusivity for a stratification. Kernels call this.

        Parameters
        ----------
        squared_frequency : float
            The squared buoyancy frequency N² in s⁻².

        Returns
        -------
        float
            The diffusivity in m² s⁻¹.
        """
        if self.ramp is None:
            return self.diffusivity if squared_frequency < 0 else 0
        x = min(max(squared_frequency * (-1 / self.ramp), 0), 1)
        return self.diffusivity * x * x * (3 - 2 * x)  # the smoothstep function

    def vertical_diffusivity(
        self, k: int, j: int, i: int, grid: LevelMetrics, state: State
    ) -> Number:
        """Return the diffusivity that convection adds on a top face, in m² s⁻¹."""
        return self.at(at(k, j, i, grid, state.stratification))
