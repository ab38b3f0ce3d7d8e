"""The barotropic world ocean, spun up by the wind. What sets the flow through Drake Passage?"""

import functools

import numpy as np

from undertow.experiments import Experiment, SectionTransport, datasets, dt_for
from undertow.kernels import CPU, Architecture
from undertow.model import (
    DAY,
    LatitudeLongitudeGrid,
    LinearDrag,
    ShallowWaterModel,
    Simulation,
    SphericalCoriolis,
    Viscosity,
    WindStress,
    barrier,
    cell_means,
    connected_ocean,
    read_depth,
    read_wind_stress,
)

SHALLOWEST = 10.0  # m; anything less would dry out
# Regridding opens the isthmus, so this line from Mexico to Colombia is kept as land.
CENTRAL_AMERICA = [
    (-103, 22),
    (-94.5, 17),
    (-90, 15),
    (-86, 13.5),
    (-84, 10),
    (-82, 8.6),
    (-79.5, 9.2),
    (-77.5, 8),
    (-72, 4),
]


def experiment(
    days: float = 10,
    resolution: float = 1,
    drag: float = 1e-3,
    viscosity: float | None = None,
    bathymetry: str | None = None,
    wind: str | None = None,
    dt: float | None = None,
    snapshots: int | None = None,
    arch: Architecture = CPU(),
) -> Experiment:
    """Build a shallow-water world ocean from 75°S to 75°N, starting from rest.

    Parameters
    ----------
    days : float, default 10
        The length of the run, in days.
    resolution : float, default 1
        The size of a cell, in degrees. It is at most 10.
    drag : float, default 1e-3
        The linear bottom drag, in m s⁻¹.
    viscosity : float, optional
        The horizontal viscosity, in m² s⁻¹. By default it is `2e4 * resolution`.
    bathymetry : str, optional
        A NetCDF file of depth or elevation. By default ETOPO is fetched.
    wind : str, optional
        NetCDF wind stress or wind, as "FILE" or "A.nc,B.nc". By default Trenberth's is fetched.
    dt : float, optional
        The time step, in s. By default it is just inside the stable limit.
    snapshots : int, optional
        How many states a gradient may keep. By default, as many as fit in 500 MB.
    arch : Architecture, default CPU()
        Where to run.

    Returns
    -------
    Experiment
        J is the eastward transport through Drake Passage over the last day, in Sv.
    """
    if not 1e-6 <= resolution <= 10:
        raise ValueError(f"resolution must be from 1e-6 to 10 degrees, not {resolution:g}")
    # The user's files come first, so that a mistake in one shows before any download.
    relief = read_depth(bathymetry) if bathymetry else None
    stress = read_wind_stress(wind) if wind else datasets.trenberth_wind_stress()
    relief = datasets.etopo_depth() if relief is None else relief

    shape = round(150 / resolution), round(360 / resolution)
    world = functools.partial(
        LatitudeLongitudeGrid, arch, shape, longitude=(0, 360), latitude=(-75, 75)
    )
    globe = world()
    # A cell is sea if most of it is, and is then as deep as that part.
    sea_fraction = cell_means(relief > 0, globe)
    depth = np.maximum(cell_means(relief, globe) / np.maximum(sea_fraction, 0.5), SHALLOWEST)
    ocean = connected_ocean(globe, (sea_fraction > 0.5) & ~barrier(globe, CENTRAL_AMERICA))

    model = ShallowWaterModel(
        world(land=~ocean),
        depth=depth,
        coriolis=SphericalCoriolis(),
        wind_stress=WindStress(*stress),
        drag=LinearDrag(drag),
        viscosity=Viscosity(2e4 * resolution if viscosity is None else viscosity),
    )
    fetched = {datasets.ETOPO_CREDIT: not bathymetry, datasets.TRENBERTH_CREDIT: not wind}
    return Experiment(
        title="Drake Passage",
        simulation=Simulation(
            model,
            dt=dt_for(model) if dt is None else dt,
            stop_time=days * DAY,
            snapshots=snapshots,
            memory=None if snapshots else 500e6,
        ),
        objective=SectionTransport(-68, -60, window=DAY, name="Drake Passage transport"),
        controls=("taux", "tauy", "depth", "drag"),
        credit="; ".join(credit for credit, used in fetched.items() if used),
    )
