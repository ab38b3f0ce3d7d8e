"""Grids, fields, regridding and coasts."""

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
    cell_means,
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


def labelled(values, lat, lon):
    return xr.DataArray(
        np.broadcast_to(values, (len(lat), len(lon))), {"lat": lat, "lon": lon}, ("lat", "lon")
    )


@pytest.mark.parametrize("longitude", [(-50, -40), (310, 320)])
def test_longitude_seam(longitude):
    data = labelled([1, 2, 3, 8], [-30, 30], [0, 90, 180, 270])
    assert float(Field(band((1, 1), longitude), CENTER, data)[0, 0]) == 4.5


def test_data_that_does_not_cover_the_grid_is_refused():
    for data in (labelled(1, [-30, 30], np.arange(0, 90, 5)), labelled(1, [0, 5], np.arange(360))):
        with pytest.raises(ValueError, match="does not cover"):
            Field(band((6, 36)), CENTER, data)


def test_cell_means_conserve_the_integral_despite_a_repeated_column():
    fine, coarse = band((60, 360)), band((7, 11), (-20, 340))
    values = np.random.default_rng(0).random(fine.shape)
    lat, lon = fine.nodes()
    data = labelled(np.c_[values, values[:, 0]], lat, np.append(lon, 360.5001))
    assert (cell_means(data, coarse) * coarse.areas()).sum() == pytest.approx(
        (values * fine.areas()).sum(), rel=1e-5
    )


def test_a_diagonal_barrier_cuts_the_ocean_unless_it_joins_round_the_back():
    for grid, size in (
        (band((6, 12), (0, 120)), 45),
        (band((6, 12), (0, 120), topology=("bounded", "periodic")), 66),
    ):
        land = barrier(grid, [(15, -25), (65, 25)])
        assert land.sum() == 6 and connected_ocean(grid, ~land).sum() == size
