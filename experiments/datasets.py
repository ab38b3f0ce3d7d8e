"""Provide the public data that the gallery uses.

Files are kept in `$UNDERTOW_DATA`, or else in the user's cache folder. A missing file is
downloaded there, and every file is checked against its SHA-256 checksum.
"""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from undertow.model import read_depth
from undertow.model.core.errors import InputFileError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

log = logging.getLogger("undertow")

#: The credit for `etopo_depth`, as `Experiment(credit=...)` takes it.
ETOPO_CREDIT = "ETOPO, NOAA National Geophysical Data Center"
#: The credit for `trenberth_wind_stress`.
TRENBERTH_CREDIT = "wind stress of Trenberth, Large and Olson (1990), from MITgcm"
#: The credit for all the files of `four_degree`.
FOUR_DEGREE_CREDIT = (
    "ETOPO5, NOAA; World Ocean Atlas 1994 (Levitus); NCEP fluxes (Kalnay et al. 1996); "
    f"{TRENBERTH_CREDIT}"
)
#: The credit for `papa_fluxes` and `papa_profiles`.
PAPA_CREDIT = "Ocean Station Papa, NOAA/PMEL Ocean Climate Stations, from gotmtool"

_GITHUB = "https://raw.githubusercontent.com"
_FERRET = f"{_GITHUB}/NOAA-PMEL/FerretDatasets/32a063b95c4d688f373449992e56d46e460ffdd3/data"
_MITGCM = (
    f"{_GITHUB}/MITgcm/MITgcm/1827555eb3ab527c3c300e5642540b0ceba44ef3"
    "/verification/tutorial_global_oce_latlon/input"
)
_MITGCM_FIT = _MITGCM.replace("oce_latlon/input", "oce_optim/input_ad")
_PAPA = f"{_GITHUB}/qingli411/gotmtool/66f19d38ab3be02bbf4c8e84f8c4e5abe40343a6/examples/OSPapa"
#: The URL of each file's folder, and the file's SHA-256 checksum.
REGISTRY = {
    "etopo60.cdf": (_FERRET, "36b4cb72a01cf4c6dc155e52dca6c4ff148aea5958d056d3136fe2789646c4ad"),
    "bathymetry.bin": (_MITGCM, "0dc460095c0f18957c0d52fceb661df9135d5ee491facad63fd442b288119816"),
    "lev_s.bin": (_MITGCM, "6de8c9c7e1a0cfe7fc35af1a79e764c6d41e6b9794c9f67a2bf1f5941a34e860"),
    "lev_sss.bin": (_MITGCM, "2c5db1deb1e28ae78ad2509397307f36d7cfe68f93dfa92f4e1418b431f39048"),
    "lev_sst.bin": (_MITGCM, "805511dabfb3332f3df0df3fd26c0edf475829cd9c683504d82e46ae207b9d1f"),
    "lev_t.bin": (_MITGCM, "adb387af31d8357a40151a584cc3e603ae15d670c8e9f5217ba4197b4a6e13c0"),
    "lev_t_an.bin": (
        _MITGCM_FIT,
        "15e4eeab26154c109c709d440a136c63570c32fed8a3f8f85fedfc7e17acdcb9",
    ),
    "Err_hflux.bin": (
        _MITGCM_FIT,
        "e14fbae7e61dc13d0a3faab7e3903caf36089a4373fb802a04337bf358d7d8f2",
    ),
    "Err_levitus_15layer.bin": (
        _MITGCM_FIT,
        "4a026c46570575e8a6cb7d19c5c80d59d2293037934bc38af7345c5312025411",
    ),
    "ncep_emp.bin": (_MITGCM, "e78f8f5b8f756a868d04d69c66efe27144caf6fc75be6d650556710c66996442"),
    "ncep_qnet.bin": (_MITGCM, "d939fde6d8758da0c28ae427fa559b6780522f97fb62a08d8a79186fa68d61fd"),
    "papa/emp.dat.gz": (_PAPA, "a4cfcc05d424765e37eb0b0a01eab0083dafc895332a344f262768fdb12266e3"),
    "papa/heat_flux.dat.gz": (
        _PAPA,
        "075a066e008dc3de1b618b7bbc1fd640f5aca8698cb43423f6ddb1359ed54d03",
    ),
    "papa/momentum_flux.dat.gz": (
        _PAPA,
        "53ed090de13ed4664530c9944b3e137612122dbe6383fa692003b9a7e842fda9",
    ),
    "papa/s_prof.dat.gz": (
        _PAPA,
        "22626a2d33f79230a09a127019f014ab3bc54dcdff81af410d1a76815d19df94",
    ),
    "papa/swr.dat.gz": (_PAPA, "a253007176c6fade6495cdf2e6832f4b92a023ac9748ad8f7776972723d28311"),
    "papa/t_prof.dat.gz": (
        _PAPA,
        "84bd680edd606db77029c11e966ca19369a371f5facbc5213043e45ef271746c",
    ),
    "trenberth_taux.bin": (
        _MITGCM,
        "5d0b2dde4434f27688b6915cb880ed50eb3fef7f035b50a190095a128cc9804b",
    ),
    "trenberth_tauy.bin": (
        _MITGCM,
        "d163c6ba6bf5ec056388423837c11ded81ed830f94e3d97959ae80cfa967d562",
    ),
}


def fetch(name: str) -> Path:
    """Return the path of a data file, downloading it first if it is missing.

    Parameters
    ----------
    name : str
        A key of `REGISTRY`, such as "etopo60.cdf".

    Returns
    -------
    pathlib.Path
        The file, in `$UNDERTOW_DATA` if that is set and otherwise in the user's cache folder.

    Raises
    ------
    KeyError
        If `name` is not in the registry.
    InputFileError
        If the download fails, or the file does not match its checksum. An existing file is never
        replaced.
    """
    import pooch

    source, checksum = REGISTRY[name]
    folder = Path(
        os.environ.get("UNDERTOW_DATA") or pooch.os_cache("undertow") / "data"
    ).expanduser()
    path, url = folder / name, f"{source}/{Path(name).name}"
    if path.exists():
        # pooch would replace it, but it may be the user's own file under the same name.
        if pooch.file_hash(str(path)) != checksum:
            raise InputFileError(
                f"{path} does not match its checksum; move it away to fetch it again"
            )
        return path
    log.info("downloading %s to %s", name, folder)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        downloader = pooch.HTTPDownloader(timeout=30)
        return Path(
            pooch.retrieve(url, f"sha256:{checksum}", path.name, path.parent, downloader=downloader)
        )
    except (OSError, ValueError) as error:
        network = isinstance(error, OSError)
        why = type(error).__name__ if network else "what arrived does not match its checksum"
        raise InputFileError(
            f"cannot download {url} to {folder} ({why}); put the file in the folder that "
            f"UNDERTOW_DATA names, as {name}"
        ) from error


def etopo_depth() -> xr.DataArray:
    """Return the depth of the world ocean at 1°, from NOAA's ETOPO.

    Returns
    -------
    xarray.DataArray
        The depth in m, positive in the sea and 0 on land, by latitude and longitude.
    """
    return read_depth(fetch("etopo60.cdf"))


def four_degree(name: str) -> np.typing.NDArray[np.float64]:
    """Return the maps in one input file of MITgcm's 4° global ocean.

    Parameters
    ----------
    name : str
        One of these files:

        - "bathymetry": one map of the sea floor's height in m, negative in the sea.
        - "lev_t", "lev_s": Levitus's temperature in °C and salinity, as 15 levels from the top for
          each of 12 months.
        - "lev_t_an": the annual mean of that temperature, as 15 levels.
        - "lev_sst", "lev_sss": the monthly surface temperature and salinity.
        - "ncep_qnet": the monthly net upward heat flux, in W m⁻².
        - "ncep_emp": the monthly evaporation minus precipitation, in m s⁻¹.
        - "trenberth_taux", "trenberth_tauy": the monthly wind stress in N m⁻², on the western and
          the southern faces.

    Returns
    -------
    numpy.ndarray
        The maps, with shape `(maps, 40, 90)`. The cells start at 80°S and 0°E.
    """
    return np.fromfile(fetch(f"{name}.bin"), ">f4").reshape(-1, 40, 90).astype(float)


def trenberth_wind_stress() -> tuple[xr.DataArray, xr.DataArray]:
    """Return the annual-mean wind stress at 4°, of Trenberth, Large and Olson (1990).

    Returns
    -------
    taux, tauy : xarray.DataArray
        The eastward and northward stress in N m⁻², each on its own `lat` and `lon`.
    """
    import xarray as xr

    def annual_mean(name: str, west: float, south: float) -> xr.DataArray:
        months = four_degree(f"trenberth_{name}")
        nodes = {"lat": south + 4.0 * np.arange(40), "lon": west + 4.0 * np.arange(90)}
        return xr.DataArray(months.mean(axis=0), nodes, ("lat", "lon"), name)

    # They lie on the western and southern faces of cells that start at 0E and 80S.
    return annual_mean("taux", 0, -78), annual_mean("tauy", 2, -80)


def papa_fluxes(name: str) -> pd.DataFrame:
    """Return a surface flux at Ocean Station Papa, from March 2012 to March 2013.

    Parameters
    ----------
    name : str
        One of these files:

        - "momentum_flux": the eastward and northward wind stress, in N m⁻².
        - "swr", "heat_flux": the net short-wave flux and the rest of the heat flux, in W m⁻² and
          positive downward.
        - "emp": evaporation minus rain, in mm per hour.

    Returns
    -------
    pandas.DataFrame
        One column, or two for the stress, by date. The rows are hourly, with a few gaps.
    """
    import pandas as pd

    table = pd.read_csv(fetch(f"papa/{name}.dat.gz"), sep=r"\s+", header=None)
    return table.set_index(pd.to_datetime(table.pop(0) + " " + table.pop(1)))


def papa_profiles(name: str) -> pd.DataFrame:
    """Return the daily profiles at Ocean Station Papa, from March 2012 to March 2013.

    Parameters
    ----------
    name : str
        "t_prof" for the temperature in °C, or "s_prof" for the salinity.

    Returns
    -------
    pandas.DataFrame
        A row for each measurement, with its `date`, its positive `depth` in m and its `value`.
    """
    import pandas as pd

    # Each profile has a row that starts with its date and time, and then rows of height and value.
    table = pd.read_csv(fetch(f"papa/{name}.dat.gz"), sep=r"\s+", header=None, dtype=str)
    is_heading = table[2].notna()
    dates = pd.to_datetime((table[0] + " " + table[1]).where(is_heading).ffill())
    heights, values = (table[column][~is_heading].astype(float) for column in (0, 1))
    return pd.DataFrame({"date": dates[~is_heading], "depth": -heights, "value": values})
