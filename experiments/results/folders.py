"""Create and find folders of results, and write files into them atomically.

Each file is written in a temporary folder and then renamed, so no half-written result is ever seen.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from undertow.kernels.extend import warn

if TYPE_CHECKING:
    import xarray as xr

RESULTS = Path("results")
_STAGING_PREFIX = ".undertow-unfinished-"


def new_folder(name: str) -> Path:
    """Create and return `results/NAME`, with a number after the name if that is taken."""
    for each in itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2))):
        with contextlib.suppress(FileExistsError):
            (folder := RESULTS / each).mkdir()
            break
    return folder


def newest_folder(name: str, *patterns: str) -> Path:
    """Return the folder from `new_folder(name)` with the newest file that matches `patterns`."""
    pattern, patterns = re.compile(rf"{re.escape(name)}(-\d+)?"), patterns or ("*.nc",)
    files = [file for each in patterns for file in RESULTS.glob(f"*/{each}")]
    if not (files := [file for file in files if pattern.fullmatch(file.parent.name)]):
        raise FileNotFoundError(
            f"results/ has no {patterns[0]} of `{name}`; name the folder instead"
        )
    return max(files, key=os.path.getmtime).parent


def _staging_area(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """Create a temporary folder on the file system of `folder`, so that renames are atomic."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        return tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=nearest)
    except OSError as error:
        raise OSError(f"cannot write results in {folder}: {error.strerror}") from None


def require_writable(folder: Path) -> None:
    """Raise `OSError` if `folder` cannot be written, so that this shows before a long run."""
    _staging_area(folder).cleanup()


def remove_unfinished(folder: Path) -> None:
    """Remove the half-written files that a killed command has left."""
    for staging in folder.glob(f"{_STAGING_PREFIX}*"):
        shutil.rmtree(staging, ignore_errors=True)


def as_netcdf(result: xr.Dataset) -> Callable[[Path], object]:
    """Return a function that writes `result` as NetCDF to the path that it is given."""
    never_missing = {name: {"_FillValue": None} for name in result.coords}
    return lambda path: result.to_netcdf(path, encoding=never_missing)


def write(file: Path, writer: Callable[[Path], object]) -> None:
    """Call `writer` on a temporary path, flush that to the disk, and rename it to `file`."""
    with _staging_area(file.parent) as staging:
        try:
            writer(staged := Path(staging, file.name))
            with staged.open("r+b") as written:
                os.fsync(written.fileno())
        except (OSError, RuntimeError) as error:  # netCDF4 reports a full disk as the latter
            raise OSError(f"cannot write results in {file.parent}: {error}") from error
        file.parent.mkdir(parents=True, exist_ok=True)
        staged.replace(file)


def draw(folder: Path, pictures: Mapping[str, Callable[[Path], object]]) -> list[str]:
    """Write each picture that can be drawn, warn of the others, and return the names written."""
    written = []
    for name, picture in sorted(pictures.items()):
        try:
            write(folder / name, picture)
        except Exception as error:
            warn(f"cannot draw {folder / name}: {type(error).__name__}: {error}")
        else:
            written.append(name)
    return written
