"""Gridded fields are read from NetCDF files with many layouts, units and sign conventions."""

import logging

import numpy as np
import pytest
import xarray as xr

from undertow.model import DAY, read_depth, read_field, read_wind_stress, time_series

NODES = {"latitude": [0.0, 10.0], "longitude": [0.0, 120.0, 240.0]}
RELIEF = np.array([[-4000.0, 300, -50], [-3000, -2000, 800]])
SST = np.array([[28.25, 27.5, 26.75], [21.5, 22.25, 23.0]])


def write(path, format="NETCDF4", units="m", **variables):
    parts = {name: (tuple(NODES), values, {"units": units}) for name, values in variables.items()}
    xr.Dataset(parts, NODES).to_netcdf(path, format=format)
    return path


@pytest.mark.parametrize(
    ("file", "quantity", "lat", "lon", "known"),
    [
        ("etopo20.cdf", None, 30.5, 319.5, -3096.25),
        ("etopo20.cdf", "depth", 30.5, 319.5, 3096.25),
        ("../upstream/etopo60.cdf", "depth", 30.5, 319.5, 3162.57),
        ("depth_pixel.nc", "depth", -20.017, -10.017, 3817),
        ("earth_relief_20m_holes.grd", "depth", 2, 2, 4464.5),
        ("uas_rectilinear_grid_2D.nc", "u", -51.29, 101.25, 8.617),
        ("esku_heat_budget.cdf:FDH", None, 30, 320, -86.37),
        ("esku_heat_budget.cdf", "heat_flux", 30, 320, 86.37),
        ("sst30e_netcdf.nc", "temperature", 30, 320, 20.83),
        ("nemo_1m_20150101-20150201_grid-T.nc", "temperature", 30.46, 319.49, 19.319),
        ("atlantic_profiles.nc", "temperature", -4.83, -24.5, 299.66 - 273.15),
    ],
)
def test_published_values(data, file, quantity, lat, lon, known):
    field = read_field(data / "as-users-bring-them" / file, quantity)
    first = field[(0,) * (field.ndim - 2)]
    distance = np.hypot(first.lat - lat, first.lon - lon)
    assert distance.min() < 0.01
    assert float(first[distance.argmin(...)]) == pytest.approx(known, abs=0.005)


def test_what_real_files_become(data):
    folder = data / "as-users-bring-them"
    profiles = read_field(folder / "atlantic_profiles.nc", "salinity")
    assert profiles.dims == ("z", "lat", "lon") and profiles.z[0] == -5
    assert profiles.lon.values.tolist() == np.arange(-34.5, 1, 5).tolist()
    assert read_depth(folder / "etopo20.cdf").shape == (540, 1080)
    for file in ("esku_heat_budget.cdf", "sst30e_netcdf.nc"):
        series = time_series(read_field(folder / file, "temperature"))
        assert series.times == tuple(np.arange(15, 360, 30) * DAY) and series.period == 360 * DAY
    with pytest.raises(ValueError, match="it has SPD, SST"):
        read_field(folder / "esku_heat_budget.cdf")
    with pytest.raises(ValueError, match="which variable"):
        read_field(folder / "vas_rectilinear_grid_2D.nc", "u")


def test_a_real_wind_in_two_files(data):
    u, v = (data / "as-users-bring-them" / f"{n}as_rectilinear_grid_2D.nc" for n in "uv")
    taux, tauy = read_wind_stress(u, v, mean=False)
    east, north = (xr.load_dataset(path)[path.name[:3]].to_numpy() for path in (u, v))
    np.testing.assert_allclose(tauy, 1.22 * 1.3e-3 * np.hypot(east, north) * north, rtol=1e-6)
    assert time_series(taux).times[:2] == (0, 29.5 * DAY) and time_series(taux).period is None
    for spelling in (f"{v},{u}", f"{u}:uas,{v}:vas"):
        np.testing.assert_array_equal(read_wind_stress(spelling)[0], taux.mean("time"))
    with pytest.raises(ValueError, match="give two files"):
        read_wind_stress(u)


@pytest.mark.parametrize(
    ("values", "units"),
    [
        (RELIEF, "meters"),
        (-RELIEF / 1000, "km"),
        (np.where(RELIEF < 0, -RELIEF, np.nan), "m"),
        (np.where(RELIEF < 0, -RELIEF, -9999), ""),
    ],
)
def test_depth_or_elevation(tmp_path, values, units):
    depth = read_depth(write(tmp_path / "relief.grd", units=units, anything=values))
    np.testing.assert_allclose(depth, np.maximum(-RELIEF, 0))


def test_an_elevation_that_is_mostly_land(tmp_path):
    assert read_depth(write(tmp_path / "a.nc", z=-RELIEF)).max() == 800
    path = write(tmp_path / "b.nc", elevation=abs(RELIEF))
    with pytest.raises(ValueError, match="elevation:down"):
        read_depth(path)
    assert read_depth(f"{path}:elevation:down").max() == 4000


def test_holes_in_a_relief_are_not_islands(tmp_path):
    holed = np.array([[np.nan, -3000, 300], [-3000, -3000, 800]])
    assert read_depth(write(tmp_path / "a.nc", z=holed))[0, 0] == 3000


def test_choosing_a_variable(tmp_path):
    path = write(tmp_path / "two.nc", first=RELIEF, second=2 * RELIEF)
    with pytest.raises(ValueError, match=r"it has first, second.*FILE:VARIABLE"):
        read_depth(path)
    with pytest.raises(ValueError, match="no map called `third`"):
        read_depth(f"{path}:third")
    assert read_depth(f"{path}:second").max() == 8000


def packed_as_integers(dataset):
    dataset.sst.encoding = {"dtype": "i2", "scale_factor": -0.25, "add_offset": 9, "_FillValue": 1}
    return dataset


def with_unlinked_coordinates(dataset):
    nodes = {"ULAT": ("a", NODES["latitude"]), "ULONG": ("b", NODES["longitude"])}
    return xr.Dataset({"sst": (("a", "b"), SST), **nodes})


def with_2d_coordinates(dataset):
    lon, lat = np.meshgrid(dataset.longitude, dataset.latitude)
    parts = {"sst": SST, "nav_lat": lat, "nav_lon": lon}
    return xr.Dataset({name: (("y", "x"), values) for name, values in parts.items()}).transpose()


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.isel(latitude=[1, 0], longitude=[2, 0, 1]).transpose(),
        lambda d: d.assign_coords(longitude=[0, 120, -120]),
        lambda d: d.isel(longitude=[0, 1, 2, 0]).assign_coords(longitude=[0, 120, 240, 359.9999]),
        lambda d: d.expand_dims(zlev=[0], member=1),
        lambda d: d.rename(latitude="Y", longitude="X"),
        lambda d: d + 273.15,
        lambda d: d.assign(sst=(d.sst * 1.8 + 32).assign_attrs(units="degrees Fahrenheit")),
        lambda d: d.assign(sst_error=d.sst / 100, mask=d.sst > 0),
        packed_as_integers,
        with_unlinked_coordinates,
        with_2d_coordinates,
    ],
)
def test_layouts(tmp_path, change):
    change(xr.Dataset({"sst": (tuple(NODES), SST)}, NODES)).to_netcdf(tmp_path / "sst.dat")
    expected = xr.DataArray(SST, {"lat": NODES["latitude"], "lon": NODES["longitude"]})
    xr.testing.assert_allclose(read_field(tmp_path / "sst.dat", "temperature"), expected)


def test_a_single_station(tmp_path):
    nodes = {"depth": [10, 0], "lat": 50.0, "lon": -145.0}
    xr.Dataset({"T": ("depth", [7.0, 9.0])}, nodes).to_netcdf(tmp_path / "a.nc")
    assert read_field(tmp_path / "a.nc", "temperature").sel(z=-10, lat=50, lon=215) == 7


def test_a_plane_in_kilometres(tmp_path):
    nodes = {name: (name, np.arange(n), {"units": "km"}) for name, n in (("y", 2), ("x", 3))}
    xr.Dataset({"eta": (("y", "x"), SST, {"units": "cm"})}, nodes).to_netcdf(tmp_path / "a.nc")
    assert read_field(tmp_path / "a.nc", "sea_level").sel(y=1000, x=2000) == 0.23


@pytest.mark.parametrize("marker", [0, -999, 1e20, 9.96921e36])
def test_land_that_is_not_declared(tmp_path, marker, caplog):
    caplog.set_level(logging.INFO, "undertow")
    path = write(tmp_path / "a.nc", units="degC", sst=np.where(RELIEF < 0, SST, marker))
    np.testing.assert_array_equal(read_field(path, "temperature").isnull(), RELIEF > 0)
    assert "as missing" in caplog.text or "taking that as land" in caplog.text


@pytest.mark.parametrize(
    ("quantity", "name", "units", "factor"),
    [
        ("taux", "TAUX", "dyn/cm^2", 0.1),
        ("taux", "utau", "Newtons per square metre", 1),
        ("tauy", "vflx", "N m**-2", -1),
        ("heat_flux", "hfds", "Watts/meter2", -1),
        ("freshwater_flux", "wfo", "g/(m² s)", -1e-6),
        ("freshwater_flux", "emp", "1e-3 kgm-2s-1", 1e-6),
        ("freshwater_flux", "emp", "mm/day", 1e-3 / DAY),
        ("heat_flux", "hfds", "mW cm-2", -10),
        ("taux", "taux", "Nm-2", 1),
        ("u", "uo", "ms-1", 1),
        ("u", "uo", "KNOTS", 1852 / 3600),
        ("salinity", "SALT", "PSS-78", 1),
        ("salinity", "s_an", "gram/kilogram", 1),
        ("v", "VVEL", "centimeter/s", 0.01),
        ("u", "u10", "m.s-1", 1),
    ],
)
def test_units_and_signs(tmp_path, quantity, name, units, factor):
    path = write(tmp_path / "a.nc", units=units, **{name: SST, "other": RELIEF})
    np.testing.assert_allclose(read_field(path, quantity), factor * SST)


def test_a_flux_must_say_which_way_it_goes(tmp_path):
    path = write(tmp_path / "a.nc", units="W/m2", qnet=SST)
    with pytest.raises(ValueError, match=r"a\.nc:qnet:up"):
        read_field(path, "heat_flux")
    np.testing.assert_array_equal(read_field(f"{path}:qnet:down", "heat_flux"), -SST)
    with pytest.raises(ValueError, match="is in W/m2, but the temperature is needed"):
        read_field(path, "temperature")


def test_named_parts_are_wind_or_stress_by_their_units(tmp_path):
    for units, expected in (("Pa", 3), ("m s-1", 1.22 * 1.3e-3 * 5 * 3)):
        path = write(tmp_path / f"{units},.nc", units=units, a=0 * SST + 3, b=0 * SST + 4)
        np.testing.assert_allclose(read_wind_stress(f"{path}:a,b")[0], expected)


MONTHS = np.arange(12)


@pytest.mark.parametrize(
    ("times", "attributes", "january"),
    [
        (MONTHS + 0.5, {"units": "months since 0000-01-01 00:00:00"}, 0),
        (MONTHS + 0.5, {"units": "months since 1955-01-01", "climatology": "bounds"}, 0),
        (MONTHS * 30.4 - 657073, {"units": "days since 1800-01-01 00:00:0.0"}, 0),
        (MONTHS * 30.4 + 15, {"units": "days since 0001-07-01", "calendar": "noleap"}, 6),
        (MONTHS * 30 + 15, {"units": "days", "cycle_length": 360}, 0),
        (MONTHS + 1, {}, 0),
    ],
)
def test_monthly_climatologies(tmp_path, times, attributes, january):
    values = (*NODES, "time"), SST[..., None] * 0 + MONTHS
    nodes = NODES | {"time": ("time", times, attributes)}
    xr.Dataset({"c": values}, nodes).to_netcdf(tmp_path / "a.nc")
    field = read_field(tmp_path / "a.nc")
    assert field.time.period == 360 * DAY and field.sel(time=15 * DAY)[0, 0] == january


def test_an_unknown_dimension_is_named(tmp_path):
    xr.Dataset({"c": (tuple(NODES), SST)}, NODES).expand_dims(member=2).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(ValueError, match="`member`, which is neither time nor a depth"):
        read_field(tmp_path / "a.nc")


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_file_that_was_cut_short(tmp_path, format):
    path = write(tmp_path / "cut.nc", format, z=RELIEF)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r"cut\.nc: it is not NetCDF, or it is damaged"):
        read_depth(path)


@pytest.mark.parametrize(
    ("factor", "attributes"),
    [
        (1, {"long_name": "topography and bathymetry"}),
        (-1, {"positive": "Down"}),
        (9.80665, {"units": "m**2 s**-2"}),
    ],
)
def test_orography(tmp_path, factor, attributes):
    heights, nodes = np.array([[0, -20], [300, 4000.0]]), {"lat": [10, 20], "lon": [5, 15]}
    stored = xr.DataArray(factor * heights, nodes, name="z", attrs=attributes)
    stored.expand_dims(time=[0, 1]).to_netcdf(tmp_path / "z.nc")
    np.testing.assert_allclose(read_field(tmp_path / "z.nc", "orography"), heights.clip(0))
