"""Writing results so that a folder never holds half of them."""

from __future__ import annotations

import itertools
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from .plots import maps

if TYPE_CHECKING:
    import xarray as xr


def unused_folder(name: str) -> Path:
    """`results/NAME`, with a number after it if that is taken."""
    names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
    return next(path for path in (Path("results", each) for each in names) if not path.exists())


def _staging_area(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """On the same file system as `folder`, so that a finished file can be renamed into it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        return tempfile.TemporaryDirectory(prefix=".undertow-", dir=nearest)
    except OSError as error:
        raise OSError(f"cannot write results in {folder}: {error.strerror}") from None


def require_writable(folder: Path) -> None:
    """Find out before the run, not after it."""
    _staging_area(folder).cleanup()


def write_results(result: xr.Dataset, folder: Path) -> list[Path]:
    """Write `gradients.nc` and the maps. Nothing reaches `folder` until all are complete."""
    with _staging_area(folder) as staging:
        try:
            for name, figure in maps(result).items():
                figure.savefig(Path(staging, f"{name}.png"))
            never_missing = {name: {"_FillValue": None} for name in result.coords}
            result.to_netcdf(Path(staging, "gradients.nc"), encoding=never_missing)
        except (OSError, RuntimeError) as error:  # netCDF4 reports a full disk as the latter
            raise OSError(f"cannot write results in {folder}: {error}") from error
        folder.mkdir(parents=True, exist_ok=True)
        return [file.replace(folder / file.name) for file in sorted(Path(staging).iterdir())]
