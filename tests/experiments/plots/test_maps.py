"""Maps and panels show the right values, in the right places, on honest scales."""

import matplotlib
import numpy as np
import pytest
import xarray as xr
from figures import bar_label, bar_of, faults, mesh, notes, title
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver

from undertow.experiments import plots
from undertow.experiments.plots.reports.focus import region_of_interest, vertical_view

LON, LAT = np.arange(5.0, 360, 10), np.arange(-75.0, 80, 10)
PLACES = xr.Dataset(coords={"lat": LAT, "lon": LON})
IS_SEA = ~((abs(PLACES.lat) < 30) & (PLACES.lon > 20) & (PLACES.lon < 50))
WORLD = xr.Dataset({"depth": 4000.0 * IS_SEA})


def on_the_world(values, name="f", **labels):
    field = (values + 0 * WORLD.depth).transpose(..., "lat", "lon").where(IS_SEA)
    return field.rename(name).assign_attrs(labels)


POSITION = on_the_world(PLACES.lon + 1000 * PLACES.lat)
SST = on_the_world(30 * np.cos(np.radians(1.2 * PLACES.lat)) - 1.8, "T", long_name="temperature")
WAVE = on_the_world(np.sin(np.radians(3 * PLACES.lon)), long_name="wave", units="m s-1")


def test_an_atlantic_map_runs_across_greenwich():
    ax = plots.map_of(POSITION, WORLD, extent=(-100, 20, -40, 70)).axes[0]
    x, y, values = mesh(ax)
    assert ax.get_xlim() == (-100, 20) and ax.get_ylim() == (-40, 70) and (np.diff(x) > 0).all()
    expected = (x[:-1] + 5) % 360 + 1000 * (y[:-1, None] + 5)
    np.testing.assert_array_equal(values[:, :12], expected[:, :12])
    assert not faults(ax.figure)
    assert {"80°W", "0°"} <= {label.get_text() for label in ax.get_xticklabels()}


def test_a_global_map_is_cut_over_land_and_has_the_masks_coast():
    ax = plots.map_of(POSITION, WORLD).axes[0]
    assert 20 <= ax.get_xlim()[0] < 50 and np.ptp(ax.get_xlim()) == 360
    (coast,) = plots.map_of(POSITION, WORLD, extent=(0, 90, -60, 60)).axes[0].patches
    corners = coast.get_path().vertices
    assert [*corners.min(0), *corners.max(0)] == [20, -30, 50, 30] and len(corners) == 2 * 18


@pytest.mark.parametrize(
    ("field", "colours", "limits"),
    [
        (SST, "thermal", (-1.8, float(SST.max()))),
        (SST.assign_attrs(long_name="temperature anomaly"), "balance", (-28.04, 28.04)),
        (WAVE, "balance", (-0.966, 0.966)),
        (abs(WAVE).rename("dJ_dk_standard_error"), "viridis", (0.259, 0.966)),
    ],
)
def test_only_a_signed_anomaly_gets_a_diverging_scale(field, colours, limits):
    bar = bar_of(plots.map_of(field))
    assert bar.cmap.name == colours and bar.extend == "neither"
    assert (bar.vmin, bar.vmax) == pytest.approx(limits, abs=5e-3)


def test_the_bar_shows_saturation_and_stretching():
    assert bar_of(plots.map_of(SST, vmax=20)).extend == "max"
    assert bar_of(plots.map_of(WAVE, vmin=-0.5, vmax=1)).extend == "min"
    robust = bar_of(plots.map_of(abs(POSITION), robust=True))
    assert [robust.vmin, robust.vmax] == pytest.approx(np.nanpercentile(abs(POSITION), [2, 98]))
    assert robust.extend == "both"
    lopsided = bar_of(plots.map_of(WAVE, vmin=-0.2, vmax=0.8))
    assert lopsided.extend == "both" and min(lopsided.mappable.to_rgba(0)) > 0.88  # 0 is white
    peak = on_the_world(np.exp(-np.hypot(PLACES.lon - 185, PLACES.lat - 5) / 20), "dJ_dk")
    figure = plots.map_of(peak)
    assert isinstance(bar_of(figure).norm, AsinhNorm) and bar_label(figure) == "(asinh scale)"
    assert not isinstance(bar_of(plots.map_of(peak, vmax=1)).norm, AsinhNorm)


def test_small_values_are_counted_in_a_power_of_ten():
    figure = plots.map_of((5e-7 * WAVE).assign_attrs(units="m2 s-1"))
    assert bar_label(figure) == "10⁻⁷ m² s⁻¹" and bar_of(figure).formatter(2e-7) == "2"


def test_plots_compose_and_leave_the_style_alone():
    before, figure = dict(matplotlib.rcParams), Figure(layout="constrained")
    mine, other = figure.subplots(2)
    options = {"cmap": "gray", "vmin": 0, "vmax": 10, "alpha": 0.5, "add_colorbar": False}
    assert plots.map_of(SST, WORLD, ax=mine, title="Mine", contours=WAVE, **options) is figure
    drawn, lines = mine.collections[0], mine.collections[-1]
    assert (drawn.cmap.name, drawn.get_clim(), drawn.get_alpha()) == ("gray", (0, 10), 0.5)
    assert title(mine) == "Mine" and notes(mine) == "Contours: wave every 0.2 m s⁻¹, dashed below 0"
    np.testing.assert_allclose(np.diff(lines.levels), 0.2)
    assert figure.axes == [mine, other] and not other.has_data()
    assert figure.get_size_inches().tolist() == before["figure.figsize"]
    assert plots.map_of(SST).get_figwidth() * 2.54 == pytest.approx(9)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(("name", "sign"), [("z", -1), ("depth", 1)])
def test_a_chosen_depth_is_drawn_and_named(name, sign):
    levels = xr.DataArray([0.0, 1, 2], {name: sign * np.array([25.0, 100, 325])})
    field = on_the_world(levels, long_name="salt")  # the faces are at 0, 50, 150 and 500 m
    ax = plots.map_of(field, depth=160).axes[0]
    assert title(ax) == "Salt at 325 m depth" and np.nanmin(mesh(ax)[2]) == 2
    *maps, _ = plots.panels(field, depth=(10, 140)).axes
    assert [title(ax) for ax in maps] == ["At 25 m depth", "At 100 m depth"]
    assert [np.nanmax(mesh(ax)[2]) for ax in maps] == [0, 1]
    with pytest.raises(ValueError, match="from 0 to 500 m"):
        plots.map_of(field, depth=600)


def test_mountains_are_contoured_unless_they_are_zonal():
    ground = xr.Dataset({"orography": 2000.0 * ~IS_SEA})
    ax = plots.map_of(WAVE, ground).axes[0]
    assert notes(ax) == "Grey lines: ground at 50 and 1500 m"
    assert ax.collections[-1].levels.tolist() == [50, 1500]
    assert not notes(plots.map_of(WAVE, 0 * ground + ground.max("lon")).axes[0])


def test_a_mean_is_labelled_as_one():
    time = xr.DataArray([30 * 86400.0], dims="time", attrs={"units": "s"})
    output = WORLD.assign(T=SST.expand_dims("time")).assign_coords(time=time)
    assert title(plots.map_of(output["T"][0], output).axes[0]) == "Temperature, day 30"
    output["time_bounds"] = ("time", "bounds"), [[15 * 86400.0, 45 * 86400.0]]
    ax = plots.map_of(output["T"][0], output).axes[0]
    assert title(ax) == "Temperature, mean over days 15\N{EN DASH}45"


def test_arrows_point_along_the_two_components():
    east, north = (on_the_world(value, long_name="eastward stress") for value in (3, -4))
    ax = plots.arrows(east, north, WORLD).axes[0]
    (arrows,) = ax.findobj(Quiver)
    np.testing.assert_allclose(np.c_[arrows.U, arrows.V] - [0.6, -0.8], 0, atol=1e-12)
    assert title(ax) == "Stress" and np.nanmin(mesh(ax)[2]) == 5
    with pytest.raises(ValueError, match="components are in m and in s"):
        plots.arrows(east.assign_attrs(units="m"), north.assign_attrs(units="s"))


def test_projections_have_labelled_graticules_and_download_nothing(monkeypatch):
    crs = pytest.importorskip("cartopy.crs")
    monkeypatch.setattr("cartopy.io.Downloader.path", lambda *_: pytest.fail("a download"))
    views = [
        (crs.Robinson(200), None, {"30°N", "180°"}),
        (crs.SouthPolarStereo(), None, {"60°S", "120°W"}),
        (crs.LambertConformal(-35, 45), (-80, 10, 20, 70), {"40°N", "30°W"}),
    ]
    for projection, extent, expected in views:
        figure = plots.map_of(SST, WORLD, projection=projection, extent=extent, contours=WAVE)
        assert figure.axes[0].projection == projection and not faults(figure)
        (graticule,) = figure.axes[0].artists
        assert expected <= {
            text.get_text() for text in graticule.label_artists if text.get_visible()
        }
    polar = plots.map_of(SST, WORLD, projection=crs.SouthPolarStereo())
    assert bar_of(polar).vmax == pytest.approx(float(SST.sel(lat=-45).max()))
    with pytest.raises(ValueError, match="do not have this projection"):
        plots.map_of(SST, ax=Figure().subplots(), projection=crs.Robinson())


def test_the_standard_views_find_where_a_gradient_matters():
    patch = on_the_world((abs(PLACES.lat - 40) < 10) & ((PLACES.lon < 10) | (PLACES.lon > 340)))
    west, east, south, north = region_of_interest(patch, patch.rename(lon="lon_u"))
    assert (west % 360, east - west, south, north) == (335, 40, 25, 55)
    assert region_of_interest(WAVE) is None and region_of_interest(0 * WAVE) is None
    wave = (WAVE * np.exp(-abs(PLACES.lat - 45) / 10)).expand_dims(sigma=[0.25, 0.75])
    packet = vertical_view(wave * np.exp(-abs(PLACES.lon - 25) / 200))
    assert plots.section(packet).axes[0].get_xlim() == (-160, 200) and packet.lat == 45
    assert vertical_view(abs(wave)).dims == ("sigma", "lat")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extent": (0, 10, 50, 40)}, "extent must be"),
        ({"extent": (0, 10, 86, 89)}, "no cell within"),
        ({"vmin": 5, "vmax": 1}, "vmin must be under vmax"),
        ({"lag": 3}, "a lag needs"),
        ({"depth": 3}, "a depth needs"),
        ({"projection": "robinson"}, "one of Cartopy's"),
        ({"ax": "left"}, "must be matplotlib axes"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plots.map_of(SST, **options)
