"""Choices of discretisation that matter mainly when comparing with another model."""

from __future__ import annotations

from dataclasses import dataclass

from undertow.model.core.parameters import constant

_CHOICES = {
    "stratification": ("face", "below"),
    "pressure": ("reference", "hydrostatic"),
    "viscous_thickness": ("shared", "center"),
    "tracer_forcing": ("extrapolated", "forward"),
}


@dataclass(frozen=True, kw_only=True)
class Numerics:
    """Details of how `HydrostaticModel` is discretised. Change them to reproduce an MITgcm run.

    Parameters
    ----------
    stratification : {"face", "below"}, default "face"
        Where the water of two levels is compared to find the stratification: at the face between
        them or, as in MITgcm, at the centre of the lower level.
    pressure : {"reference", "hydrostatic"}, default "reference"
        The pressure in the equation of state. "reference" is that under water of the reference
        density. "hydrostatic" is the weight of the actual water above, one step earlier, which
        MITgcm uses with `MDJWF`.
    viscous_thickness : {"shared", "center"}, default "shared"
        The thickness over which two faces in line exchange momentum beside partial cells. "shared"
        is what the two have in common, which keeps thin faces stable. "center" is that of the cell
        between them, as in MITgcm.
    tracer_forcing : {"extrapolated", "forward"}, default "extrapolated"
        Whether Adams-Bashforth extrapolates the surface fluxes and the `forcing` of tracers with
        their other tendencies, or they are stepped by forward Euler.

    Raises
    ------
    ValueError
        If a choice is unknown.

    Examples
    --------
    >>> from undertow.model import Numerics
    >>> as_in_mitgcm = Numerics(stratification="below", viscous_thickness="center")
    """

    stratification: str = constant(default="face")
    pressure: str = constant(default="reference")
    viscous_thickness: str = constant(default="shared")
    tracer_forcing: str = constant(default="extrapolated")

    def __post_init__(self) -> None:
        for name, (first, second) in _CHOICES.items():
            if getattr(self, name) not in (first, second):
                raise ValueError(
                    f"{name} must be {first!r} or {second!r}, not {getattr(self, name)!r}"
                )
