import numpy as np
import pytest
import xarray as xr

from undertow.model import read_depth, read_wind_stress

NODES = {"latitude": [10.0, 0.0], "longitude": [0.0, 120.0, 240.0]}
RELIEF = np.array([[-4000.0, 300, -50], [-3000, -2000, 800]])


def write(path, format="NETCDF4", units="m", **variables):
    parts = {name: (tuple(NODES), values, {"units": units}) for name, values in variables.items()}
    xr.Dataset(parts, NODES).to_netcdf(path, format=format)
    return path


@pytest.mark.parametrize(
    ("values", "units"),
    [(RELIEF, "meters"), (-RELIEF / 1000, "km"), (np.where(RELIEF < 0, -RELIEF, np.nan), "m")],
)
def test_depth_or_elevation(tmp_path, values, units):
    depth = read_depth(write(tmp_path / "relief.grd", units=units, anything=values))
    np.testing.assert_allclose(depth, np.maximum(-RELIEF, 0))


def test_choosing_a_variable(tmp_path):
    path = write(tmp_path / "two.nc", first=RELIEF, second=2 * RELIEF)
    with pytest.raises(ValueError, match="it has first, second"):
        read_depth(path)
    assert read_depth(f"{path}:second").max() == 8000


def test_stress_units(tmp_path):
    taux, _ = read_wind_stress(write(tmp_path / "a.nc", units="dyn/cm^2", TAUX=RELIEF, TAUY=RELIEF))
    np.testing.assert_allclose(taux, RELIEF / 10)
    with pytest.raises(ValueError, match="is in m s-1, but a stress"):
        read_wind_stress(f"{write(tmp_path / 'b.nc', units='m s-1', u=RELIEF, v=RELIEF)}:u,v")


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_file_that_was_cut_short(tmp_path, format):
    path = write(tmp_path / "cut.nc", format, z=RELIEF)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r"cut\.nc: it is not NetCDF, or it is damaged"):
        read_depth(path)


def test_published_values(data):
    depth = read_depth(data / "upstream" / "etopo60.cdf")
    assert float(depth.sel(ETOPO60Y=30.5, ETOPO60X=319.5)) == pytest.approx(3162.57, abs=0.01)
