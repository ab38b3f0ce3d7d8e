"""An analytic planet, in the formats of the public files that the gallery reads.

Its continents are boxes, placed so that the gallery's sections cross sea. The release's answers on
it are in `tests/release/0.1.0/gallery_on_the_planet.json`, so its values must never change.
"""

import hashlib

import numpy as np
import xarray as xr

from undertow.experiments import datasets

# West, east, south and north, in degrees.
CONTINENTS = [(0, 360, -90, -68), (280, 304, -56, 8), (248, 280, 8, 72), (0, 40, -36, 72)]
CONTINENTS += [(344, 360, 8, 72), (40, 120, 16, 72), (0, 360, 72, 90)]
LEVELS = np.array([25, 85, 170, 290, 455, 670, 935, 1250, 1615, 2030, 2495, 3010, 3575, 4190, 4855])


def elevation(lon, lat):
    """A rolling sea floor, and plains with one plateau of 5000 m at 88°E, 33°N."""
    is_land = sum((w < lon) & (lon < e) & (s < lat) & (lat < n) for w, e, s, n in CONTINENTS) > 0
    plateau = 4800 * np.exp(-(((lon - 88) / 25) ** 4) - ((lat - 33) / 12) ** 4)
    floor = 900 * np.sin(np.radians(3 * lon)) * np.cos(np.radians(4 * lat)) - 4000
    return np.round(np.where(is_land, 200 + plateau, floor))


def four_degree():
    """The maps of each file of the 4° ocean, by name."""
    lon, lat = np.meshgrid(np.arange(2.0, 360, 4), np.arange(-78.0, 80, 4))
    x, y = np.radians(lon), np.radians(lat)
    season = np.cos(np.pi * (np.arange(12) + 0.3) / 6)[:, None, None] * np.sin(y)
    sst = 30.5 * np.cos(y) ** 2 - 5 - 2 * season + np.sin(2 * x)  # freezing near the poles
    sss = 34.7 + 0.8 * np.sin(2 * y) ** 2 + 0.2 * np.cos(x) + 0.1 * season
    decay = np.exp(-LEVELS / 700)[:, None, None]
    maps = {
        "bathymetry": np.minimum(elevation(lon, lat), 0),
        "lev_t": 1 + (sst[:, None] - 1) * decay,
        "lev_s": 34.7 + (sss[:, None] - 34.7) * decay,
        "lev_sst": sst,
        "lev_sss": sss,
        "ncep_qnet": 100 * season - 40 * np.cos(3 * y) + 10 * np.sin(x),
        "ncep_emp": 0.4 * season - np.cos(6 * y),
        "trenberth_taux": -0.12 * np.cos(3.2 * y) * (1 + 0.2 * season + 0.1 * np.sin(x)),
        "trenberth_tauy": 0.02 * np.sin(4 * y + x) * (1 + season),
    }
    # Rounded to powers of two, so that the last bits of a machine's sines do not show.
    units = {"ncep_emp": 2.0**-25}
    return {name: np.round(a * 1024) / 1024 * units.get(name, 1) for name, a in maps.items()}


def write(folder):
    """Write the files, and return the registry of `datasets` with their checksums."""
    for name, maps in four_degree().items():
        maps.astype(">f4").tofile(folder / f"{name}.bin")
    lon, lat = np.arange(0.5, 360), np.arange(-89.5, 90)
    coordinates = {
        "lat": ("lat", lat, {"units": "degrees_north"}),
        "lon": ("lon", lon, {"units": "degrees_east"}),
    }
    relief = ("lat", "lon"), elevation(*np.meshgrid(lon, lat)), {"units": "m"}
    xr.Dataset({"elevation": relief}, coordinates).to_netcdf(folder / "etopo60.cdf")
    return {
        path.name: (datasets.REGISTRY[path.name][0], hashlib.sha256(path.read_bytes()).hexdigest())
        for path in folder.iterdir()
    }
