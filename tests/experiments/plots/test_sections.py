"""Sections, Hovmöller diagrams and streamfunctions follow the lines that they are given."""

import numpy as np
import pytest
import xarray as xr
from figures import bar_label, faults, mesh, notes, title

from undertow.experiments import plots
from undertow.model.core.constants import EARTH_RADIUS

GRID = xr.Dataset(
    coords={
        "z": [-50.0, -200, -650],
        "lat": np.arange(-25.0, 30, 10),
        "lon": np.arange(5.0, 360, 10),
    }
)
OCEAN = xr.Dataset({"depth": 0 * GRID.lat + xr.where(GRID.lon < 180, 400.0, 1000.0)})
FIELD = (0 * GRID.z + 1000 * GRID.lat + GRID.lon).assign_attrs(long_name="dye", units="1")


def test_a_section_crosses_greenwich_and_has_the_sea_floor():
    figure = plots.section(FIELD, result=OCEAN, along=[(340, 5), (20, 5)])
    x, z, values = mesh(ax := figure.axes[0])
    np.testing.assert_allclose(x, [340, 350, 360, 370, 380])
    assert z.tolist() == [0, 100, 300, 1000] and ax.get_ylim() == (1000, 0)
    assert values[0].tolist() == [5345, 5355, 5005, 5015]
    assert ax.lines[0].get_ydata().tolist() == [1000] * 4 + [400] * 4
    assert notes(ax) == "Along 5°N" and not faults(figure)


def test_a_bent_line_is_measured_in_distance():
    ax = plots.section(FIELD, along=[(10, -20), (10, 0), (40, 0)]).axes[0]
    assert ax.get_xlim()[1] == pytest.approx(np.radians(50) * EARTH_RADIUS, rel=1e-3)
    assert ax.get_xlabel() == "Distance (km)"
    assert notes(ax) == "From 20°S 10°E to 0° 10°E to 0° 40°E"
    with pytest.raises(ValueError, match="leaves the field, which runs from 30°S to 30°N"):
        plots.section(FIELD, along=[(10, 0), (10, 60)])


def test_a_selected_meridian_is_named_and_has_its_own_floor():
    ax = plots.section(FIELD.sel(lon=335), result=OCEAN).axes[0]
    assert title(ax) == "Dye at 25°W" and set(ax.lines[0].get_ydata()) == {1000}


def test_a_wave_slopes_in_a_hovmoller_diagram():
    lags = xr.Dataset(coords={"lag": [0.0, 10, 20]}).lag
    pulse = (1.0 * (GRID.lon == 105 + 2 * lags) + 0 * GRID.lat).rename("adjoint_eta")
    ax = plots.hovmoller(pulse, along=[(90, 5), (160, 5)]).axes[0]
    x, lag, values = mesh(ax)
    np.testing.assert_allclose(x[values.argmax(axis=1)], [100, 120, 140], atol=0.1)
    assert lag.tolist() == [0, 5, 15, 20] and ax.get_ylabel() == "Lag (days)"


def test_an_overturning_is_summed_over_basins_or_taken_from_one():
    # The basin of 7 Sv spans Greenwich, and counts once.
    by_basin = xr.where(abs(GRID.lon - 180) < 100, 3.0, 7.0).where(abs(GRID.lon - 180) != 95)
    field = (0 * FIELD + by_basin).assign_attrs(long_name="overturning", units="1e6 m3 s-1")
    figure = plots.streamfunction(field)
    assert set(mesh(figure.axes[0])[2].flat) == {10} and bar_label(figure) == "Sv"
    ax = plots.streamfunction(field, basin=-30).axes[0]
    assert set(mesh(ax)[2].flat) == {7} and title(ax) == "Overturning, basin at 30°W"
