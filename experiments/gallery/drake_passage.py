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
    resolution: float = 1,  # degrees
    drag: float = 1e-3,  # m s-1
    viscosity: float | None = None,  # m2 s-1; by default 2e4 for each degree of resolution
    bathymetry: str | None = None,  # a NetCDF file; by default ETOPO
    wind: str | None = None,  # NetCDF stress or wind, FILE or A.nc,B.nc; by default Trenberth's
    dt: float | None = None,  # s; by default, just inside the stable limit
    snapshots: int | None = None,  # by default, as many as fit in 500 MB
    arch: Architecture = CPU(),
) -> Experiment:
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
    sea_share = cell_means(relief > 0, globe)
    depth = np.maximum(cell_means(relief, globe) / np.maximum(sea_share, 0.5), SHALLOWEST)
    ocean = connected_ocean(globe, (sea_share > 0.5) & ~barrier(globe, CENTRAL_AMERICA))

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
