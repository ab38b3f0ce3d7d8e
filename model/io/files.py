"""Naming and opening a user's files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

from undertow.kernels.extend import current_recorder
from undertow.model.core.errors import InputFileError

if TYPE_CHECKING:
    import xarray as xr


PathSpec: TypeAlias = str | os.PathLike[str]


class Source(NamedTuple):
    """A file, and what the user says of it: the variable to take, and which way is positive."""

    path: Path
    variable: str | None = None
    positive: str | None = None

    @classmethod
    def parse(cls, spelling: PathSpec) -> Self:
        """`FILE[:VARIABLE][:up|down]`, unless the colons are part of the path."""
        text = os.path.expanduser(spelling)
        pieces = text.split(":")
        for count in range(len(pieces), 0, -1):
            file, rest = ":".join(pieces[:count]), pieces[count:]
            if os.path.exists(file):
                positive = rest.pop() if rest[-1:] in (["up"], ["down"]) else None
                return cls(Path(file), ":".join(rest) or None, positive)
        return cls(Path(text))


def contents(path: Path, size: int = -1) -> bytes:
    if recorder := current_recorder():
        recorder.note_unrepeatable(f"it reads the file {path}")
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputFileError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def open_netcdf(path: Path) -> Iterator[xr.Dataset]:
    import xarray as xr

    # SciPy notices a classic file that was cut short, where the C library would read zeros.
    engine = "scipy" if contents(path, 4) in (b"CDF\x01", b"CDF\x02") else "netcdf4"
    try:
        # Real files have calendars that xarray fails to decode.
        with xr.open_dataset(path, engine=engine, decode_times=False) as dataset:
            names = {*dataset.variables, *dataset.dims} if engine == "scipy" else ()
            # Names are UTF-8, which SciPy reads as Latin-1.
            wrong = [name for name in map(str, names) if not name.isascii()]
            renamed = {name: name.encode("latin-1").decode(errors="replace") for name in wrong}
            yield dataset.rename(renamed) if renamed else dataset
    except InputFileError:
        raise
    except (OSError, ValueError, TypeError, IndexError, KeyError, RuntimeError) as error:
        raise InputFileError(f"cannot read {path}: it is not NetCDF, or it is damaged") from error
