"""Folders of results, which never hold half a result, and lose none unasked."""

from __future__ import annotations

import itertools
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr


def unused_folder(name: str) -> Path:
    """`results/NAME`, with a number after it if that is taken."""
    names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
    return next(path for path in (Path("results", each) for each in names) if not path.exists())


def newest_folder(name: str, holding: str = "*.nc") -> Path:
    """Of those that `unused_folder` has given."""
    pattern = re.compile(rf"{re.escape(name)}(-\d+)?")
    files = [f for f in Path("results").glob(f"*/{holding}") if pattern.fullmatch(f.parent.name)]
    if not files:
        raise FileNotFoundError(f"results/ has no {holding} of `{name}`; name the folder instead")
    return max(files, key=os.path.getmtime).parent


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


def as_netcdf(result: xr.Dataset) -> Callable[[Path], object]:
    never_missing = {name: {"_FillValue": None} for name in result.coords}
    return lambda path: result.to_netcdf(path, encoding=never_missing)


def write_all(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> list[str]:
    """Nothing reaches `folder` until all are complete. Gives their names."""
    with _staging_area(folder) as staging:
        try:
            for name, write in writers.items():
                write(Path(staging, name))
        except (OSError, RuntimeError) as error:  # netCDF4 reports a full disk as the latter
            raise OSError(f"cannot write results in {folder}: {error}") from error
        folder.mkdir(parents=True, exist_ok=True)
        return [file.replace(folder / file.name).name for file in sorted(Path(staging).iterdir())]
