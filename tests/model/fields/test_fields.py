"""Tests of grid geometry, of setting and exporting fields, and of land-mask tools."""

import numpy as np
import pytest
import xarray as xr
from oceans import rough_world

from undertow.kernels import CPU
from undertow.model import (
    CENTER,
    CORNER,
    U_FACE,
    V_FACE,
    Field,
    LatitudeLongitudeGrid,
    RectilinearGrid,
    barrier,
    connected_ocean,
)


def band(shape, longitude=(0, 360), **options):
    return LatitudeLongitudeGrid(CPU(), shape, longitude=longitude, latitude=(-30, 30), **options)


def test_areas_add_up_to_the_sphere():
    grid = band((7, 9))
    assert grid.areas().sum() == pytest.approx(2 * np.pi * grid.radius**2, rel=1e-14)


@pytest.mark.parametrize("location", [CENTER, U_FACE, V_FACE, CORNER])
def test_round_trip_through_xarray(arch, location):
    grid = rough_world(arch).grid
    field = Field(grid, location, lambda lon, lat: 1000 + lon + lat / 1000)
    data = field.to_xarray("c", units="m")
    lat, lon = (data[name] for name in data.dims)
    assert float(lon[0]) == (0 if location[1] == "face" else 11.25)
    assert lat.attrs.get("c_grid_axis_shift") == (-0.5 if location[0] == "face" else None)
    np.testing.assert_array_equal(data, (1000 + lon + lat / 1000).T.where(grid.is_wet(location)))
    back = Field.from_xarray(data.T[::-1], grid)
    assert back.location == location
    np.testing.assert_array_equal(back.to_numpy(halo=True), field.to_numpy(halo=True))


def test_faces_beside_land_and_walls_are_dry():
    grid = band((2, 3), land=[[0, 0, 1], [0, 0, 0]])
    assert Field(grid, U_FACE, 1).to_numpy().tolist() == [[0, 1, 0], [1, 1, 1]]
    assert Field(grid, V_FACE, 1).to_numpy().tolist() == [[0, 0, 0], [1, 1, 0]]


@pytest.mark.parametrize("shape", [(3, 4), (1, 1)])
def test_periodic_halos_with_corners(arch, shape):
    grid = RectilinearGrid(arch, shape, x=(0, 1), y=(0, 1), topology=("periodic", "periodic"))
    values = np.random.default_rng(0).random(shape)
    np.testing.assert_array_equal(
        Field(grid, CENTER, values).to_numpy(halo=True), np.pad(values, 3, "wrap")
    )


def test_a_field_regrids_labelled_data_and_fills_its_gaps():
    data = xr.DataArray(
        [[1, np.nan, np.nan, 4]] * 2, {"lat": [-15, 15], "lon": [45, 135, 225, 315]}
    )
    assert Field(band((2, 4)), CENTER, data).to_numpy().tolist() == [[1, 1, 4, 4]] * 2


def test_a_diagonal_barrier_cuts_the_ocean_unless_longitude_is_periodic():
    for grid, size in (
        (band((6, 12), (0, 120)), 45),
        (band((6, 12), (0, 120), topology=("bounded", "periodic")), 66),
    ):
        land = barrier(grid, [(15, -25), (65, 25)])
        assert land.sum() == 6 and connected_ocean(grid, ~land).sum() == size
