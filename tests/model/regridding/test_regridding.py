"""Tests of `regrid` and `cell_means`, which map labelled data onto a grid."""

import numpy as np
import pytest
import xarray as xr

from undertow.kernels import CPU
from undertow.model import (
    U_FACE,
    LatitudeLongitudeGrid,
    RectilinearGrid,
    cell_means,
    read_field,
    regrid,
)

NAN = np.nan


def band(shape, longitude=(0, 360), latitude=(-30, 30), **options):
    return LatitudeLongitudeGrid(CPU(), shape, longitude=longitude, latitude=latitude, **options)


def labelled(values, lat, lon):
    return xr.DataArray(np.broadcast_to(values, (len(lat), len(lon))), {"lat": lat, "lon": lon})


@pytest.mark.parametrize("longitude", [(-50, -40), (310, 320)])
def test_longitude_seam(longitude):
    data = labelled([1, 2, 3, 8], [-30, 30], [0, 90, 180, 270])
    assert regrid(data, band((1, 1), longitude)) == 4.5


def test_data_that_does_not_cover_the_grid_is_refused():
    for data in (labelled(1, [-30, 30], np.arange(0, 90, 5)), labelled(1, [0, 5], np.arange(360))):
        for function in (regrid, cell_means):
            with pytest.raises(ValueError, match="does not cover the grid: it spans lat"):
                function(data, band((6, 36)))
        assert 0 < np.isfinite(regrid(data, band((6, 36)), fill=False)).mean() < 0.4


def test_regional_data_is_not_interpolated_around_the_globe():
    data = labelled([1, 1, 1000], [-30, 30], [10, 20, 30])
    assert regrid(data, band((1, 1), (6, 8))) == 1


@pytest.mark.parametrize("function", [regrid, cell_means])
def test_means_conserve_the_integral_despite_a_repeated_column(function):
    fine, coarse = band((60, 360)), band((7, 11), (-20, 340))
    values = np.random.default_rng(0).random(fine.shape)
    lat, lon = fine.nodes()
    data = labelled(np.c_[values, values[:, 0]], lat, np.append(lon, 360.5001))
    assert (function(data, coarse) * coarse.areas()).sum() == pytest.approx(
        (values * fine.areas()).sum(), rel=1e-5
    )


def test_means_are_centred_on_faces():
    lon = np.arange(0.5, 40)
    found = regrid(labelled(lon, [-30, 30], lon), band((1, 3), (10, 40)), U_FACE)
    np.testing.assert_allclose(found, [[10, 20, 30]])


def test_gaps_are_filled_from_the_nearest_sea_or_else_kept():
    data = labelled([NAN, NAN, NAN, 10, NAN, NAN, NAN, 20], [-30, 30], np.arange(22.5, 360, 45))
    grid = band((1, 16))
    assert regrid(data, grid).tolist() == [[20] * 3 + [10] * 8 + [20] * 5]
    np.testing.assert_array_equal(regrid(data, grid, fill=False)[0], np.repeat(data[0].values, 2))
    with pytest.raises(ValueError, match="only NaN"):
        regrid(data * NAN, grid)


def test_a_deep_gap_is_filled_from_its_own_level():
    nodes = {"depth": [50, 150], "y": [0.5], "x": [0.5, 1.5]}
    data = xr.DataArray([[[20, 22]], [[NAN, 5]]], nodes)
    grid = RectilinearGrid(CPU(), (3, 1, 2), x=(0, 2), y=(0, 1), z=(-300, 0))
    assert regrid(data, grid)[:, 0].tolist() == [[20, 22], [5, 5], [5, 5]]
    np.testing.assert_array_equal(
        regrid(data, grid, fill=False)[:, 0], [[20, 22], [NAN, 5], [NAN, NAN]]
    )


def test_a_fine_profile_is_averaged_over_each_level():
    depth = np.arange(201.0)
    grid = RectilinearGrid(CPU(), (2, 1, 1), x=(0, 1), y=(0, 1), z=(-200, 0))
    found = regrid(xr.DataArray(depth**2, {"depth": depth}), grid).ravel()
    np.testing.assert_allclose(found, [1e4 / 3, 7e4 / 3], rtol=1e-4)


def rotated(function):
    """Return data on a regional mesh that crosses Greenwich and is rotated by 30 degrees."""
    j, i = np.mgrid[-20:20:0.5, -20:20:0.5]
    lat, lon = j * 0.866 + i / 2, i * 0.866 - j / 2
    dims = "j", "i"
    return xr.DataArray(function(lat, lon), {"lat": (dims, lat), "lon": (dims, lon % 360)}, dims)


@pytest.mark.parametrize("count", [4, 90])
def test_a_curvilinear_source(count):
    grid = band((count, count), (-10, 10), (-10, 10))
    lat, lon = grid.nodes()
    data = rotated(lambda lat, lon: lat + 2 * lon)
    np.testing.assert_allclose(regrid(data, grid), lat[:, None] + 2 * lon, atol=0.01)
    with pytest.raises(ValueError, match="does not cover"):
        regrid(data, band((count, count), (-10, 40)))


def test_a_curvilinear_source_is_averaged_and_not_sampled():
    ripples = rotated(lambda lat, lon: np.cos(2 * np.pi * (lon - 2.5) / 2.5))
    assert np.abs(regrid(ripples, band((4, 4), (-10, 10), (-10, 10)))).max() < 0.02


def test_a_tripolar_grid_agrees_with_a_climatology(data):
    folder, grid = data / "as-users-bring-them", band((42, 90), latitude=(-80, 88))
    nemo = read_field(next(folder.glob("nemo_*.nc")), "temperature")
    climatology = regrid(read_field(folder / "sst30e_netcdf.nc", "temperature")[0], grid)
    assert np.nanmedian(np.abs(regrid(nemo, grid, fill=False) - climatology)) < 1
    assert np.isfinite(regrid(nemo, grid)).all()


@pytest.mark.parametrize(
    ("extra", "hint"), [({"time": [0, 1]}, "time_series"), ({"z": [0, -1]}, r"isel\(z=0\)")]
)
def test_extra_dimensions_are_refused_on_a_surface_grid(extra, hint):
    with pytest.raises(ValueError, match=hint):
        regrid(labelled(1, [-30, 30], [0, 180]).expand_dims(extra), band((2, 2)))


def test_data_in_degrees_is_refused_on_a_rectilinear_grid():
    grid = RectilinearGrid(CPU(), (2, 2), x=(0, 1), y=(0, 1))
    with pytest.raises(ValueError, match="are in degrees, the grid's in metres"):
        regrid(labelled(1, [0, 1], [0, 1]), grid)
