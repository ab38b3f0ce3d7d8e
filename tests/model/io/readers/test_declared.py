"""Gridded readers believe what a file declares, and read parts of files and xarray objects."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from undertow.model import DAY, read_depth, read_field, read_wind_stress, time_series
from undertow.model.io.readers.gridded import fields

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NODES = {"lat": [0.0, 1.0], "lon": [0.0, 1.0]}
DEPTH = {"standard_name": "sea_floor_depth_below_geoid"}


def row(values, name="c", **attributes):
    nodes = {"lat": [0.0, 1.0], "lon": np.arange(len(values))}
    return xr.DataArray([values] * 2, nodes, name=name, attrs=attributes)


def records(times, name="c", units="degC", **clock):
    """A dataset whose records are 0, 1, 2 and so on."""
    values = np.arange(len(times))[:, None, None] + np.full((2, 2), 1e-9)
    coordinates = {"time": ("time", times, {"units": clock.pop("step")} | clock if clock else {})}
    return xr.Dataset({name: (("time", *NODES), values, {"units": units})}, coordinates | NODES)


def test_a_declaration_beats_the_values():
    assert_allclose(read_depth(row([120.0, 40, -300, -800], **DEPTH))[0], [120, 40, 0, 0])
    assert_allclose(read_field(row([0.01, -0.2], units="psu"), "salinity")[0], [0.01, -0.2])
    anomaly = row([0.5, -1], units="K", long_name="SST anomaly")
    assert_allclose(read_field(anomaly, "temperature")[0], [0.5, -1])
    assert_allclose(read_field(row([290.0, 291], units="deg K"), "temperature")[0, 0], 16.85)


@pytest.mark.parametrize(
    ("data", "quantity", "hint"),
    [
        (row([290.0, 291], units="degC"), "temperature", "unlikely temperature"),
        (row([0.035, 0.036], units="psu"), "salinity", "unlikely salinity"),
        (row([-4000.0, -3000], **DEPTH), "depth", "declared to be a depth"),
        (row([5.0, 6], "t", standard_name="air_temperature").to_dataset(), "temperature", "air_"),
    ],
)
def test_a_contradiction_gives_a_warning(data, quantity, hint):
    with pytest.warns(UserWarning, match=hint):
        read_field(data, quantity)


def test_the_user_overrules_the_file():
    assert read_field(row([273.15, 274], units="degC"), "temperature", units="K")[0, 0] == 0


def test_a_valid_range_is_packed_as_its_values_are(tmp_path):
    data = row([11.0, 25, 45], valid_range=np.int16([-1200, 3000]))
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 10.0, "_FillValue": -32768}
    data.to_netcdf(tmp_path / "a.nc", encoding={"c": packing})
    assert_allclose(read_field(tmp_path / "a.nc")[0], [11, 25, np.nan])


@pytest.mark.parametrize(
    "other",
    [
        row([1, 1, 0], "mask_rho"),
        row([0, 0.2, 1], "fraction", standard_name="land_area_fraction"),
        row([1, 9, 2], "mask", flag_masks=[1, 2, 8], flag_meanings="water land sea_ice"),
        row([0, 0, 1], "mask", comment="1 = land"),
        row([0, 0, 1], "mask"),
        row([1, 2, 4], "sst_qc"),
        row([5, 5, 1], "quality_level", flag_values=[1, 5], flag_meanings="bad_data best_quality"),
    ],
)
def test_masks_and_flags(other):
    dataset = xr.merge([row([20.0, 21, 15], "sst"), other])
    dataset["sst"][1, :2] += 1
    assert_allclose(read_field(dataset, "temperature")[0], [20, 21, np.nan])


def test_real_land_mask(data):
    assert (read_depth(data / "as-users-bring-them/croco_grd.nc") == 0).sum() == 481


def test_bounds_place_a_record_and_a_cycle_keeps_its_length():
    ends = np.array([0.0, 31, 59, 90])
    means = records(ends[1:], step="days since 2001-01-01", bounds="spans")
    means["spans"] = ("time", "nv"), np.c_[ends[:-1], ends[1:]]
    for source in (means, xr.decode_cf(means)):
        time = read_field(source).time
        assert time.start_date == "2001-01-16 12:00:00"
        assert_allclose(time / DAY, [0, 29.5, 59])
    seasons = records([90.0, 181, 273, 365], step="days since 1961-01-01", climatology="spans")
    starts = np.array([0, 90, 181, 273, 365])
    seasons["spans"] = ("time", "nv"), np.c_[starts[:-1], starts[1:] + 1461]
    assert_allclose(read_field(seasons).time / DAY, [45, 135, 225, 315])
    cycle = time_series(read_field(records([100.0, 300], step="days", cycle_length=365.25)))
    assert cycle.times == (100 * DAY, 300 * DAY) and cycle.period == 365.25 * DAY


def test_months_have_their_own_lengths():
    time = read_field(records([0.0, 1, 2], step="months since 2004-01-01")).time
    assert_allclose(time / DAY, [0, 31, 60])


def test_levels():
    def levels(values, **attributes):
        return row([1.0, 2]).expand_dims(lev=2).assign_coords(lev=("lev", values, attributes))

    # The example of TEOS-10's z_from_p has -992.0919 m, for 1000 dbar at 4 degrees.
    deep = levels([0.0, 1000], units="dbar").assign_coords(lat=[3.5, 4.5])
    assert_allclose(read_field(deep).z, [0, -992.0919], atol=1e-3)
    assert_allclose(read_field(levels([85000, 50000], units="Pa")).pressure, [500, 850])
    assert_allclose(read_field(levels([10.0, 100], units="m", positive="up")).z, [100, 10])


def test_potential_temperature():
    # UNESCO Technical Paper 44 has 36.89073 °C for 40 °C and salinity 40 at 10000 dbar, by EOS-80.
    nodes = {"depth": [0, 9712.653], "lat": [30.0], "lon": [0.0]}
    forty = xr.DataArray(np.full((2, 1, 1), 40.0), nodes)
    dataset = xr.Dataset({"temp": forty, "salt": forty})
    found = read_field(dataset, "temperature", potential_temperature=True)
    assert_allclose(found.squeeze(), [40, 36.89], atol=0.03)
    kept = read_field(dataset.rename(temp="thetao"), "temperature", potential_temperature=True)
    assert_allclose(kept, 40)


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_staggered_vector_on_a_turned_grid(handedness):
    cos, sin = np.cos(0.5), np.sin(0.5)

    def component(point, value, rows, columns):
        j, i = 0.01 * np.array(np.meshgrid(handedness * rows, columns, indexing="ij"))
        dims = f"eta_{point}", f"xi_{point}"
        nodes = {
            f"lat_{point}": (dims, i * sin + j * cos),
            f"lon_{point}": (dims, i * cos - j * sin),
        }
        attributes = {"units": "m/s", "long_name": f"{point}-momentum component"}
        return xr.DataArray(np.full(j.shape, value), nodes, dims, point, attributes)

    cells, faces = np.arange(5), np.arange(4) + 0.5
    u = component("u", 3 * cos + 4 * sin, cells, faces)
    v = component("v", handedness * (4 * cos - 3 * sin), faces, cells)
    dataset = xr.Dataset({"u": u, "v": v})
    assert_allclose(read_field(dataset, "u"), 3, rtol=1e-3)
    assert_allclose(read_field(dataset, "v"), 4, rtol=1e-3)
    assert_allclose(
        read_wind_stress(u.assign_attrs(units="Pa"), v.assign_attrs(units="Pa"))[1], 4, rtol=1e-3
    )
    with pytest.raises(ValueError, match="cannot be rotated"):
        read_field(u, "u")
    assert_array_equal(read_field(u.assign_attrs(standard_name="eastward_wind"), "u"), u)


def test_blanked_coordinates_are_missing():
    j, i = np.mgrid[:4, :4]
    lat, lon = np.where(i + j > 4, 0, [10 + j + 0.1 * i, 20 + i + 0.1 * j])
    data = xr.DataArray(
        1.0 * i, {"nav_lat": (("y", "x"), lat), "nav_lon": (("y", "x"), lon)}, ("y", "x")
    )
    assert_array_equal(read_field(data).lat.isnull(), i + j > 4)


def test_the_parts_of_a_wind_must_share_their_dates():
    u = records([0.0, 1], "u10", "m/s", step="days since 2001-01-01")
    v = records([0.0, 1], "v10", "m/s", step="days since 2002-01-01")
    with pytest.raises(ValueError, match=r"2001-01-01.*2002-01-01"):
        read_wind_stress(u, v)
    u["u10"][:], u["v10"] = (
        10,
        u.u10.copy(data=np.reshape([0.0, np.nan], (2, 1, 1)) * np.ones((2, 2))),
    )
    assert_allclose(read_wind_stress(u)[0], 0.1586)


@pytest.fixture
def globe():
    nodes = {
        "time": pd.date_range("2020-01-01", periods=10),
        "latitude": np.arange(80.0, -81, -10),
        "longitude": np.arange(0.0, 360, 10),
    }
    values = np.random.default_rng(0).uniform(280, 300, (10, 17, 36))
    return xr.DataArray(values, nodes, name="sst", attrs={"units": "K"})


def test_a_region_and_a_period(globe, tmp_path):
    globe.to_netcdf(tmp_path / "a.nc")
    part = {"longitude": (-15, 10), "latitude": (0, 15), "time": ("2020-01-03 12:00", "2020-01-05")}
    expected = globe.sel(latitude=[0, 10, 20], longitude=[340, 350, 0, 10])[2:5] - 273.15
    for source in (tmp_path / "a.nc", globe, globe.to_dataframe()):
        found = read_field(source, "temperature", units="K", **part)
        assert_allclose(found, expected)
        assert found.lon[0] == -20 and found.time.start_date == "2020-01-03 00:00:00"
    with pytest.raises(ValueError, match="2020-01-01 to 2020-01-10, which misses 2021-01-01 to"):
        read_field(globe, time=("2021", "2022"))


def test_a_variable_larger_than_memory(globe, tmp_path, monkeypatch):
    globe.to_netcdf(tmp_path / "a.nc")
    monkeypatch.setattr(type(fields.CPU()), "capacity", lambda self: 50_000)
    found = read_field(tmp_path / "a.nc", "temperature")
    assert_allclose(found.sel(time=3 * DAY, lat=[0, 30]), globe[3].sel(latitude=[0, 30]) - 273.15)
    with pytest.raises(ValueError, match="choose a part with longitude="):
        found.load()
