"""The variables of a dataset become columns, with a row for each value of the observed one.

This covers Argo's profile files and CF's discrete sampling geometries, including ragged arrays.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.errors import InputFileError
from undertow.model.io.files import Source, open_source
from undertow.model.io.readers.quantities import QUANTITIES, Quantity
from undertow.model.io.readers.variables import select_variable

from .columns import Column, from_array
from .roles import guess_role, is_adjusted, matches_quantity

if TYPE_CHECKING:
    import xarray as xr


def dataset_columns(
    source: Source, quantity: Quantity | None, chosen: Mapping[str, Any]
) -> tuple[list[Column], Column]:
    """Return a column for each variable that has a value at every sample, and the observed one.

    `chosen` has the variables that the user gave a role. Any others that can have no role are
    left unread, as columns with no data.
    """
    with open_source(source) as dataset:
        empty = {
            str(name): Column(source.path, str(name), np.empty(0), None, _attributes(variable))
            for name, variable in dataset.variables.items()
        }
        names = {column.name for column in empty.values()}
        candidates = {
            name: dataset[name]
            for name, column in empty.items()
            if dataset[name].ndim and dataset[name].dtype.kind in "fiu"
            if source.variable or guess_role(column) is None or quantity is QUANTITIES["depth"]
            if source.variable or not (is_adjusted(column) and column.name.split()[0] in names)
        }
        stored = dataset[observed := select_variable(candidates, source, quantity, "variable")]
        if not stored.size:
            raise InputFileError(f"{source.path} has no observations")
        listed = str(empty[observed].attributes.get("coordinates", "")).split()
        named = {str(heading).lower() for heading in chosen.values()}
        columns = {}
        for name, column in empty.items():
            if (variable := _on_samples(dataset, dataset.variables[name], stored)) is None:
                continue
            column.attributes["is_coordinate"] = name in listed
            is_related = column.name.split()[:1] == empty[observed].name.split()[:1]
            is_needed = guess_role(column) or matches_quantity(column, QUANTITIES["salinity"])
            if is_related or is_needed or name.lower() in named:
                values = variable.set_dims(dict(stored.sizes)).to_numpy().ravel()
                column = from_array(source.path, name, values, column.attributes)
            columns[name] = column
    return [*columns.values()], columns[observed]


def _attributes(variable: xr.Variable) -> dict[Any, Any]:
    """Return a variable's attributes, with those that xarray has moved to its encoding."""
    moved = "scale_factor", "add_offset", "coordinates"
    return {k: v for k, v in variable.encoding.items() if k in moved} | variable.attrs


def _on_samples(
    dataset: xr.Dataset, variable: xr.Variable, stored: xr.DataArray
) -> xr.Variable | None:
    """Return a variable on dimensions of the observed one, or None if it does not belong there."""
    import xarray as xr

    variable = variable.squeeze([n for n, size in variable.sizes.items() if size == 1])
    for _ in range(2):  # from a station to its profiles, and from those to their samples
        for dimension in [name for name in variable.dims if name not in stored.dims]:
            for link in dataset.variables.values():
                if link.dims == (dimension,) and "sample_dimension" in link.attrs:
                    target, counts = link.attrs["sample_dimension"], np.nan_to_num(link.to_numpy())
                    owners = np.repeat(np.arange(link.size), counts.astype(int))
                    # Space that is kept for more samples holds only missing values.
                    owners = np.pad(owners, (0, dataset.sizes[target] - owners.size))
                elif link.attrs.get("instance_dimension") == dimension:
                    target, owners = link.dims[0], np.nan_to_num(link.to_numpy()).astype(int)
                else:
                    continue
                variable = variable.compute().isel({dimension: xr.Variable(target, owners)})
                break
    # OceanSITES gives the positions of a track dimensions of their own.
    is_apart = variable.dims in [
        (n,) for n in {"LATITUDE", "LONGITUDE", "POSITION"} - {*stored.dims}
    ]
    if is_apart and variable.size == stored.sizes.get("TIME"):
        variable = xr.Variable("TIME", variable.to_numpy())
    return variable if set(variable.dims) <= set(stored.dims) else None
