"""`NetCDF3File` encodes a dataset as a classic NetCDF file with 64-bit offsets (CDF-2).

The NetCDF libraries need a whole variable in one process, and do not say where in the file a record
lies. This encoder gathers one horizontal slice at a time from the MPI ranks, and gives the offsets
that `NetCDFWriter` needs to append a record safely.

A file is a header, then the variables of fixed size, and then the records. A record holds one index
of the unlimited dimension for every variable that has that dimension.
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

RECORD_COUNT_OFFSET = 4  # the number of records follows the four magic bytes
INT32 = struct.Struct(">i")

# The tags of the header's three lists, and the codes of the types, from the NetCDF specification.
_NC_DIMENSION, _NC_VARIABLE, _NC_ATTRIBUTE = 10, 11, 12
_TYPE_CODES = {"|S1": 2, ">i4": 4, ">f4": 5, ">f8": 6}


def _big_endian(dtype: np.dtype[Any]) -> str:
    """Return the type in the file: floats keep their size, and all else becomes int32."""
    return f">f{dtype.itemsize}" if dtype.kind == "f" else ">i4"


def _encode_block(count: int, contents: bytes) -> bytes:
    """Prefix the contents with a count, and pad them to a multiple of four bytes."""
    return INT32.pack(count) + contents + bytes(-len(contents) % 4)


def _encode_name(name: Hashable) -> bytes:
    return _encode_block(len(encoded := str(name).encode()), encoded)


def _encode_list(tag: int, entries: Sequence[bytes]) -> bytes:
    return INT32.pack(tag if entries else 0) + _encode_block(len(entries), b"".join(entries))


def _encode_attributes(table: Mapping[Any, Any]) -> bytes:
    entries = []
    for name, value in table.items():
        values = np.frombuffer(value.encode(), "S1") if isinstance(value, str) else np.ravel(value)
        values = values if isinstance(value, str) else values.astype(_big_endian(values.dtype))
        kind = INT32.pack(_TYPE_CODES[values.dtype.str])
        entries.append(_encode_name(name) + kind + _encode_block(values.size, values.tobytes()))
    return _encode_list(_NC_ATTRIBUTE, entries)


class NetCDF3File:
    """The encoding of a dataset as a classic NetCDF file, produced as chunks of bytes.

    With a `grid`, each rank passes its own tile as `dataset`. Producing a chunk is then a
    collective operation, so every rank must iterate over all the chunks, though only those of rank
    0 hold the global data. If `unlimited` names a dimension, the dataset must have exactly one
    record of it.

    Attributes
    ----------
    header : bytes
        The encoded header.
    first_record_offset, record_size : int
        Where the records start in the file, and the length of each, in bytes.
    """

    def __init__(self, dataset: xr.Dataset, grid: Grid | None, unlimited: str = "") -> None:
        self._dataset, self._grid, self._unlimited = dataset, grid, unlimited
        self._horizontal = horizontal_axes(grid, dataset.dims) if grid else {}
        self._sizes = dict(dataset.sizes)
        self._sizes |= {name: grid.tile.whole[n] for name, n in self._horizontal.items() if grid}
        self._fixed_variables, self._record_variables = (
            [name for name, v in dataset.variables.items() if (unlimited in v.dims) == is_recorded]
            for is_recorded in (False, True)
        )
        # The header holds offsets that depend on its own length, so it is encoded twice.
        self.header = self._encode_header(len(self._encode_header(0)))
        self.first_record_offset = len(self.header) + sum(map(self._nbytes, self._fixed_variables))
        self.record_size = sum(map(self._nbytes, self._record_variables))

    def _nbytes(self, name: Hashable) -> int:
        variable = self._dataset.variables[name]
        count = math.prod(self._sizes[dimension] for dimension in variable.dims)
        return count * np.dtype(_big_endian(variable.dtype)).itemsize

    def _encode_header(self, start: int) -> bytes:
        """Encode the header of a file whose data begins at the offset `start`."""
        dataset, entries = self._dataset, []
        auxiliary = {
            str(n): set(v.dims) for n, v in dataset.coords.items() if n not in dataset.dims
        }
        for name in self._fixed_variables + self._record_variables:
            variable, cf_attributes = dataset.variables[name], {}
            if name in dataset.data_vars and variable.dtype.kind == "f":
                cf_attributes["_FillValue"] = variable.dtype.type(np.nan)
                if own := [
                    other for other, dims in auxiliary.items() if dims <= set(variable.dims)
                ]:
                    cf_attributes["coordinates"] = " ".join(own)
            dimension_ids = b"".join(INT32.pack([*self._sizes].index(d)) for d in variable.dims)
            kind, nbytes = _TYPE_CODES[_big_endian(variable.dtype)], self._nbytes(name)
            if nbytes >= 2**32:
                raise ValueError(f"`{name}` is over 4 GiB, which is too large for classic NetCDF")
            entries.append(
                _encode_name(name)
                + _encode_block(variable.ndim, dimension_ids)
                + _encode_attributes(variable.attrs | cf_attributes)
                + struct.pack(">iIq", kind, nbytes, start)
            )
            start += nbytes
        # A length of 0 marks the unlimited dimension.
        lengths = [
            _encode_name(d) + INT32.pack(n * (d != self._unlimited)) for d, n in self._sizes.items()
        ]
        return (
            b"CDF\x02"
            + INT32.pack(bool(self._unlimited))  # the number of records
            + _encode_list(_NC_DIMENSION, lengths)
            + _encode_attributes(
                dataset.attrs | ({"coordinates": " ".join(auxiliary)} if auxiliary else {})
            )
            + _encode_list(_NC_VARIABLE, entries)
        )

    def _chunks(self, names: list[Hashable]) -> Iterator[bytes]:
        for variable in map(self._dataset.variables.__getitem__, names):
            axes = tuple(self._horizontal[d] for d in variable.dims if d in self._horizontal)
            values = np.asarray(variable.values, _big_endian(variable.dtype))
            if self._grid and axes:
                for part in values.reshape(-1, *values.shape[-len(axes) :]):
                    whole = self._grid.tile.gathered(part, axes, to_all=False)
                    yield b"" if whole is None else np.asarray(whole, values.dtype).tobytes()
            else:
                yield values.tobytes()

    def record_chunks(self) -> Iterator[bytes]:
        """Yield the bytes of the dataset's one record, to append to an existing file."""
        return self._chunks(self._record_variables)

    def whole(self) -> Iterator[bytes]:
        """Yield the bytes of the complete file."""
        yield self.header
        yield from self._chunks(self._fixed_variables + self._record_variables)
