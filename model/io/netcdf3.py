"""A dataset as the bytes of a classic NetCDF file with 64-bit offsets, a map at a time.

The libraries want a whole variable in one process, and do not say where a record lies.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.grids import Grid

from .gathering import horizontal_axes

if TYPE_CHECKING:
    import xarray as xr

COUNT_AT, WORD = 4, struct.Struct(">i")  # where the number of records is, and how it is written
_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12
_TYPES = {"|S1": 2, ">i4": 4, ">f4": 5, ">f8": 6}


def _big_endian(dtype: np.dtype[Any]) -> str:
    return f">f{dtype.itemsize}" if dtype.kind == "f" else ">i4"


def _counted(count: int, contents: bytes) -> bytes:
    return WORD.pack(count) + contents + bytes(-len(contents) % 4)


def _text(name: Hashable) -> bytes:
    return _counted(len(encoded := str(name).encode()), encoded)


def _listed(tag: int, entries: Sequence[bytes]) -> bytes:
    return WORD.pack(tag if entries else 0) + _counted(len(entries), b"".join(entries))


def _attributes(table: Mapping[Any, Any]) -> bytes:
    entries = []
    for name, value in table.items():
        values = np.frombuffer(value.encode(), "S1") if isinstance(value, str) else np.ravel(value)
        values = values if isinstance(value, str) else values.astype(_big_endian(values.dtype))
        kind = WORD.pack(_TYPES[values.dtype.str])
        entries.append(_text(name) + kind + _counted(values.size, values.tobytes()))
    return _listed(_ATTRIBUTES, entries)


class NetCDF3File:
    """Each rank gives its tile of the `grid`, and must take every chunk. Those of rank 0 are whole.

    The dataset has one record of the `unlimited` dimension, if there is one.
    """

    def __init__(self, dataset: xr.Dataset, grid: Grid | None, unlimited: str = "") -> None:
        self._dataset, self._grid, self._unlimited = dataset, grid, unlimited
        self._across = horizontal_axes(grid, dataset.dims) if grid else {}
        self._sizes = dict(dataset.sizes)
        self._sizes |= {name: grid.tile.whole[n] for name, n in self._across.items() if grid}
        self._fixed, self._recorded = (
            [name for name, v in dataset.variables.items() if (unlimited in v.dims) == is_recorded]
            for is_recorded in (False, True)
        )
        self.header = self._header(len(self._header(0)))
        self.first_record = len(self.header) + sum(map(self._nbytes, self._fixed))
        self.record_size = sum(map(self._nbytes, self._recorded))

    def _nbytes(self, name: Hashable) -> int:
        variable = self._dataset.variables[name]
        count = math.prod(self._sizes[dimension] for dimension in variable.dims)
        return count * np.dtype(_big_endian(variable.dtype)).itemsize

    def _header(self, start: int) -> bytes:
        dataset, entries = self._dataset, []
        others = {str(n): set(v.dims) for n, v in dataset.coords.items() if n not in dataset.dims}
        for name in self._fixed + self._recorded:
            variable, labels = dataset.variables[name], {}
            if name in dataset.data_vars and variable.dtype.kind == "f":
                labels["_FillValue"] = variable.dtype.type(np.nan)
                if own := [other for other, dims in others.items() if dims <= set(variable.dims)]:
                    labels["coordinates"] = " ".join(own)
            places = b"".join(WORD.pack([*self._sizes].index(d)) for d in variable.dims)
            kind, nbytes = _TYPES[_big_endian(variable.dtype)], self._nbytes(name)
            if nbytes >= 2**32:
                raise ValueError(f"`{name}` is over 4 GiB, which is too large for classic NetCDF")
            entries.append(
                _text(name)
                + _counted(variable.ndim, places)
                + _attributes(variable.attrs | labels)
                + struct.pack(">iIq", kind, nbytes, start)
            )
            start += nbytes
        lengths = [_text(d) + WORD.pack(n * (d != self._unlimited)) for d, n in self._sizes.items()]
        return (
            b"CDF\x02"
            + WORD.pack(bool(self._unlimited))
            + _listed(_DIMENSIONS, lengths)
            + _attributes(dataset.attrs | ({"coordinates": " ".join(others)} if others else {}))
            + _listed(_VARIABLES, entries)
        )

    def _chunks(self, names: list[Hashable]) -> Iterator[bytes]:
        for variable in map(self._dataset.variables.__getitem__, names):
            axes = tuple(self._across[d] for d in variable.dims if d in self._across)
            values = np.asarray(variable.values, _big_endian(variable.dtype))
            if self._grid and axes:
                for part in values.reshape(-1, *values.shape[-len(axes) :]):
                    whole = self._grid.tile.gathered(part, axes, to_all=False)
                    yield b"" if whole is None else np.asarray(whole, values.dtype).tobytes()
            else:
                yield values.tobytes()

    def record(self) -> Iterator[bytes]:
        return self._chunks(self._recorded)

    def whole(self) -> Iterator[bytes]:
        yield self.header
        yield from self._chunks(self._fixed + self._recorded)
