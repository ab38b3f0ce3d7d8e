"""Input files are named as `FILE:VARIABLE`, and opened here so that failures give clear errors."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from undertow.kernels.extend import current_recorder
from undertow.model.core.errors import InputFileError

if TYPE_CHECKING:
    import xarray as xr


#: A `Dataset`, `DataArray`, `DataFrame` or `Series`, or a path, which may be followed by
#: `:VARIABLE` and by `:up` or `:down`. See `Source.parse`.
SourceLike: TypeAlias = Any


class Source(NamedTuple):
    """An input file, with the variable to read and its sign convention if the user gave them.

    `positive` is "up" or "down", the direction that the file counts as positive. For an xarray or
    pandas object, `data` holds it, and `path` only names it in messages.
    """

    path: Path
    variable: str | None = None
    positive: str | None = None
    data: Any = None

    def hint(self, name: str, positive: str | None = None) -> str:
        """Return how the user can choose a variable, or say which way it is positive."""
        if self.data is None:
            return f"{self.path}:{name}:{positive}" if positive else f"FILE:{name}"
        return f'`.assign_attrs(positive="{positive}")`' if positive else f'`dataset["{name}"]`'

    @classmethod
    def parse(cls, spec: SourceLike) -> Self:
        """Parse `FILE[:VARIABLE][:up|down]`, or wrap an xarray or pandas object.

        A path may contain colons, so the file is the longest prefix that exists. If none exists,
        the whole text is taken as the path, and opening it reports the error.
        """
        if not isinstance(spec, str | os.PathLike):
            kind = type(spec).__name__
            if not hasattr(spec, "to_netcdf") and not hasattr(spec, "to_xarray"):
                raise TypeError(f"give a path, or an xarray or pandas object, not a {kind}")
            if hasattr(spec, "keys") and not hasattr(spec, "to_frame"):
                return cls(Path(f"the {kind}"), data=spec)
            name = "value" if spec.name is None else str(spec.name)
            whole = spec.to_frame(name) if hasattr(spec, "to_frame") else spec.to_dataset(name=name)
            return cls(Path(f"the {kind}"), name, data=whole)
        text = os.path.expanduser(spec)
        pieces = text.split(":")
        for count in range(len(pieces), 0, -1):
            file, rest = ":".join(pieces[:count]), pieces[count:]
            if os.path.exists(file):
                positive = rest.pop() if rest[-1:] in (["up"], ["down"]) else None
                return cls(Path(file), ":".join(rest) or None, positive)
        return cls(Path(text))


def read_bytes(path: Path, size: int = -1) -> bytes:
    """Return the first `size` bytes of a file, or by default all of them.

    An active recorder, such as a tape, is told that the code it records cannot safely be run again,
    because the file may change.
    """
    if recorder := current_recorder():
        recorder.note_unrepeatable(f"it reads the file {path}")
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputFileError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def open_netcdf(path: Path) -> Iterator[xr.Dataset]:
    """Open a NetCDF 3 or 4 file lazily, without decoding its times.

    Data is read inside the `with` block, so errors raised there become an `InputFileError` too.
    """
    import xarray as xr

    # SciPy notices a classic file that was cut short, where the C library would read zeros.
    engine = "scipy" if read_bytes(path, 4) in (b"CDF\x01", b"CDF\x02") else "netcdf4"
    try:
        # Times stay as numbers, because many files have calendars that xarray cannot decode.
        with warnings.catch_warnings(action="ignore"):  # of oddities such as two fill values
            opened = xr.open_dataset(path, engine=engine, decode_times=False, cache=False)
        with opened as dataset:
            names = {*dataset.variables, *dataset.dims} if engine == "scipy" else ()
            # Names are UTF-8, which SciPy reads as Latin-1.
            garbled = [name for name in map(str, names) if not name.isascii()]
            renamed = {name: name.encode("latin-1").decode(errors="replace") for name in garbled}
            yield dataset.rename(renamed) if renamed else dataset
    except InputFileError:
        raise
    except (OSError, ValueError, TypeError, IndexError, KeyError, RuntimeError) as error:
        raise InputFileError(f"cannot read {path}: it is not NetCDF, or it is damaged") from error


@contextmanager
def open_source(source: Source) -> Iterator[xr.Dataset]:
    """Open a source's NetCDF file as `open_netcdf` does, or unpack its dataset, lazily."""
    import xarray as xr

    if source.data is None:
        with open_netcdf(source.path) as dataset:
            yield dataset
    else:
        yield xr.decode_cf(source.data, decode_times=False, decode_timedelta=False)
