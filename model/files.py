"""Reading depth and wind stress from NetCDF files on latitude-longitude grids."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .regridding import horizontal_dimensions

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger("undertow")

_LENGTHS = {"": 1.0, "m": 1.0, "meter": 1.0, "metre": 1.0, "km": 1e3, "cm": 1e-2}
_STRESSES = {"": 1.0, "nm-2": 1.0, "n/m2": 1.0, "pa": 1.0, "pascal": 1.0, "kgm-1s-2": 1.0}
_STRESSES |= {"dyncm-2": 0.1, "dyn/cm2": 0.1, "dyne/cm2": 0.1, "dynes/cm2": 0.1}
_DEPTH_NAMES = (
    r"sea_floor_depth.*|.*altitude|height_above.*|bathy.*|depth|deptho|elevation|topo.*|rose|z"
)
_TAUX_NAMES = r"surface_downward_(eastward|x)_stress|tau_?x|tauuo?|utau"
_TAUY_NAMES = r"surface_downward_(northward|y)_stress|tau_?y|tauvo?|vtau"


class InputFileError(ValueError):
    """A file that is missing or unreadable, or does not hold what is needed."""


@contextmanager
def opened(path: Path) -> Iterator[xr.Dataset]:
    import xarray as xr

    try:
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise InputFileError(f"cannot read {path}: {error.strerror}") from None
    # SciPy notices a classic file that was cut short, where the C library would read zeros.
    engine = "scipy" if signature in (b"CDF\x01", b"CDF\x02") else "netcdf4"
    try:
        # Times are never needed here, and real files have calendars that fail to decode.
        with xr.open_dataset(path, engine=engine, decode_times=False) as dataset:
            yield dataset
    except InputFileError:
        raise
    except (OSError, ValueError, TypeError, IndexError, KeyError, RuntimeError) as error:
        raise InputFileError(f"cannot read {path}: it is not NetCDF, or it is damaged") from error


def _variable(
    dataset: xr.Dataset, path: Path, what: str, names: str, chosen: str | None
) -> xr.DataArray:
    maps = {str(n): v for n, v in dataset.data_vars.items() if len(horizontal_dimensions(v)) == 2}
    if chosen is None:
        found = [
            name
            for name, variable in maps.items()
            if any(
                re.fullmatch(names, text, re.I)
                for text in (name, variable.attrs.get("standard_name", ""))
            )
        ]
    else:
        found = [chosen] if chosen in maps else []
    if len(found) == 1:
        return maps[found[0]].load()
    if not maps:
        raise InputFileError(f"{path} has no variable with 1-D latitude and longitude coordinates")
    raise InputFileError(
        f"cannot tell which variable of {path} is the {what}; it has {', '.join(maps)}. "
        "Name it after a colon, as FILE:DEPTH or FILE:TAUX,TAUY"
    )


def _split(source: str | os.PathLike[str]) -> tuple[Path, list[str]]:
    """`FILE` or `FILE:VARIABLE,...`, unless the colon is part of the path."""
    path = Path(source).expanduser()
    file, colon, names = str(path).rpartition(":")
    if colon and not os.path.exists(path) and os.path.exists(file):
        return Path(file), names.split(",")
    return path, []


def _in_si(
    data: xr.DataArray, path: Path, factors: Mapping[str, float], expected: str
) -> xr.DataArray:
    units = str(data.attrs.get("units", ""))
    spelling = re.sub(r"[\s^*.]", "", units.lower())
    factor = factors.get(spelling, factors.get(spelling.removesuffix("s")))
    if factor is None:
        raise InputFileError(f"`{data.name}` in {path} is in {units}, but {expected} is needed")
    if not units:
        log.info("`%s` in %s has no units: taking it as %s", data.name, path.name, expected)
    if not np.isfinite(data).any():
        raise InputFileError(f"`{data.name}` in {path} holds only NaN or missing values")
    return (data.astype(float) * factor).rename(f"{data.name} in {path}")


def read_depth(source: str | os.PathLike[str]) -> xr.DataArray:
    """The depth of the sea in metres, 0 on land, from a file of depth or of elevation."""
    path, chosen = _split(source)
    with opened(path) as dataset:
        only = ".*" if sum(v.ndim > 1 for v in dataset.data_vars.values()) == 1 else _DEPTH_NAMES
        data = _variable(dataset, path, "depth or elevation", only, chosen[0] if chosen else None)
    heights = _in_si(data, path, _LENGTHS, "a length in m")
    # Names mislead, but seas are deeper than land is high, so the data shows which way is down.
    is_depth = float(heights.mean()) > 0
    if "positive" in data.attrs and float(heights.min()) < 0 < float(heights.max()):
        is_depth = str(data.attrs["positive"]).lower() == "down"
    log.info("reading `%s` in %s as %s", data.name, path.name, "depth" if is_depth else "elevation")
    return (heights if is_depth else -heights).fillna(0).clip(min=0)


def read_wind_stress(source: str | os.PathLike[str]) -> tuple[xr.DataArray, xr.DataArray]:
    """The eastward and northward stress in N m-2, averaged over the file's times."""
    path, chosen = _split(source)
    if len(chosen) not in (0, 2):
        raise InputFileError(f"name both parts of the stress, as {path}:TAUX,TAUY")
    wanted = zip(
        ("eastward wind stress", "northward wind stress"),
        (_TAUX_NAMES, _TAUY_NAMES),
        chosen or (None, None),
        strict=True,
    )
    with opened(path) as dataset:
        parts = [_variable(dataset, path, *part) for part in wanted]
    means = []
    for part in parts:
        stress = _in_si(part, path, _STRESSES, "a stress in N m-2")
        times = [name for name in part.dims if name not in horizontal_dimensions(part)]
        means.append(stress.mean(times, skipna=False))
        if gaps := int(means[-1].isnull().sum()):
            log.info(
                "`%s` in %s has %d missing points, which are left out", part.name, path.name, gaps
            )
    return means[0], means[1]
