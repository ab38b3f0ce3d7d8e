"""Densities, the adjoint's history, the forcing's timing, and predictions from them."""

import dataclasses
import warnings

import numpy as np
import pytest
import xarray as xr
from stratified import DT, busy_sphere

from undertow.experiments import BoxMean, Experiment, attribute, plots, sensitivity
from undertow.experiments.gallery import double_gyre
from undertow.experiments.plots.reports import pictures
from undertow.kernels import CPU
from undertow.model import (
    DAY,
    FPlane,
    HydrostaticModel,
    LinearDrag,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    TimeSeries,
    WindStress,
)


@pytest.fixture(scope="module")
def gyre():
    return double_gyre.experiment(days=2, resolution=2)


@pytest.fixture(scope="module")
def result(gyre):
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "J is still drifting")  # two days from rest
        return sensitivity(gyre, bins=24)


def test_time_bins_sum_to_the_steady_gradient(result):
    assert result.sizes["time"] == 24 and result.dJ_dtaux_by_time_density.units == "1e6 m3 s-2 N-1"
    total, scale = result.dJ_dtaux_by_time.sum("time", min_count=1), abs(result.dJ_dtaux).max()
    xr.testing.assert_allclose(total, result.dJ_dtaux, rtol=0, atol=1e-13 * float(scale))


def test_the_convolution_predicts_a_real_change(gyre, result):
    def storm(lon, lat, t):
        return 0.01 * np.exp(-((lon - 10) ** 2 + (lat - 36) ** 2) / 50 - (t / DAY - 1) ** 2 * 4)

    times, model = np.linspace(0, 2 * DAY, 97), gyre.simulation.model
    lat, lon = np.meshgrid(result.lat, result.lon_u, indexing="ij")
    stormy = TimeSeries(times, [model.wind_stress.taux + storm(lon, lat, t) for t in times])
    actual = float(gyre.evaluate({"taux": stormy, "drag": 2.002e-3})) - float(result.J)
    predicted = attribute(result, taux=storm, drag=2e-6)
    print(f"\nPredicted {float(predicted.dJ):.6g}; the change is {actual:.6g}")
    assert float(predicted.dJ) == pytest.approx(actual, rel=0.01)
    for share in (predicted.dJ_taux_by_time, predicted.dJ_taux_by_place):
        assert float(share.sum() + predicted.dJ_drag) == pytest.approx(float(predicted.dJ))
    labelled = storm(result.lon_u, result.lat, xr.DataArray(times, {"time": times}))
    assert float(attribute(result, taux=labelled).dJ) == pytest.approx(
        float(predicted.dJ_taux), rel=1e-3
    )
    steady = attribute(result, taux=lambda lon, lat, size=0.01: size)
    assert float(steady.dJ) == pytest.approx(0.01 * float(result.dJ_dtaux.sum()))
    with pytest.raises(ValueError, match="zeros for the rest"):
        attribute(result, taux=labelled.isel(time=slice(3)))
    for bad in ({"wind": 1}, {"depth": storm}, {"taux": labelled[1:]}, {"taux": np.nan}):
        with pytest.raises(ValueError):
            attribute(result, **bad)


def test_the_adjoint_at_a_lag_is_the_gradient_of_a_run_from_there(gyre, result):
    halfway = gyre.simulation.model.with_parameters()
    dataclasses.replace(gyre.simulation, model=halfway, stop_time=DAY / 2).run()
    later = dataclasses.replace(gyre.simulation, model=halfway)
    expected = sensitivity(dataclasses.replace(gyre, simulation=later, controls=["u", "eta"]))
    for name in ("u", "eta"):
        found = result[f"adjoint_{name}"].sel(lag=1.5, drop=True)
        xr.testing.assert_allclose(found, expected[f"dJ_d{name}_per_area"], rtol=1e-9, atol=1e-22)


def test_series_and_levels(tmp_path):
    simulation = Simulation(busy_sphere(CPU()), dt=DT, stop_time=8 * DT)
    objective = BoxMean("S", x=(2, 9), z=(-200, 0), window=DAY)
    controls = ["T", "heat_flux", "S_sponge_target"]
    result = sensitivity(
        Experiment(simulation=simulation, objective=objective, controls=controls), bins=2
    )
    assert result.dJ_dheat_flux.heat_flux_time.values.tolist() == [0, 2000, 5000]
    for name, over in (("heat_flux", ["heat_flux_time"]), ("S_sponge_target", [])):
        binned, whole = result[f"dJ_d{name}_by_time"].sum("time"), result[f"dJ_d{name}"].fillna(0)
        np.testing.assert_allclose(binned, whole.sum(over), rtol=1e-9, atol=1e-24)
    doubled = attribute(result, heat_flux=result.heat_flux)
    assert float(doubled.dJ) == pytest.approx(
        float((result.dJ_dheat_flux * result.heat_flux).sum())
    )
    again = simulation.model.with_parameters(heat_flux=result.heat_flux).heat_flux
    assert again.period == 8000 and np.array_equal(again, simulation.model.heat_flux)
    # The seam's halo is folded back.
    np.testing.assert_allclose(result.adjoint_T[-1], result.dJ_dT_per_volume, rtol=1e-12)
    assert {"dJ_dT_section.png", "adjoint_T.gif"} < pictures(result).keys()


@pytest.mark.parametrize(
    "sizes", [pytest.param((16, 32, 64), marks=pytest.mark.validation), (8, 16, 32)]
)
def test_densities_converge(sizes):
    def density(n):
        grid = RectilinearGrid(CPU(), (n, n), x=(0, 1e6), y=(0, 1e6))
        parts = {"coriolis": FPlane(2e-5), "drag": LinearDrag(1e-3), "wind_stress": WindStress(0.1)}
        model = ShallowWaterModel(grid, depth=100, linear=True, **parts)
        y, x = grid.nodes()
        weights = np.outer(np.sin(np.pi * y / 1e6) ** 2, np.cos(np.pi * x / 1e6)) / n**2
        experiment = Experiment(
            simulation=Simulation(model, dt=51200 / n**2, stop_time=12800),
            objective=lambda model: (model.eta * weights).sum(),
            controls=["taux"],
        )
        points = np.linspace(2.5e5, 7.5e5, 5)
        return sensitivity(experiment, bins=1).dJ_dtaux_per_area.interp(x_u=points, y=points)

    coarse, middle, fine = map(density, sizes)
    changes = [
        float(abs(a - b).max() / abs(fine).max()) for a, b in ((coarse, middle), (middle, fine))
    ]
    print(f"\nThe density changes by {changes[0]:.2%}, then {changes[1]:.2%}")
    assert changes[1] < min(changes[0] / 3, 0.02)


def test_exponential_growth_is_reported():
    grid = RectilinearGrid(CPU(), (1, 1, 1), x=(0, 1), y=(0, 1), z=(-1, 0))
    growth = {"c": lambda x, y, z, t, state: state.c / DAY}
    model = HydrostaticModel(grid, tracers={"c": 1.0}, forcing=growth, ab2_offset=0.0)
    simulation = Simulation(model, dt=DAY / 16, stop_time=10 * DAY)
    with pytest.warns(UserWarning, match="grows exponentially"):
        result = sensitivity(
            Experiment(simulation=simulation, objective=BoxMean("c"), controls="c")
        )
    assert result.adjoint_e_folding_days == pytest.approx(1, rel=0.01)


def test_figures(result, tmp_path):
    figure = plots.panels(result.adjoint_u, result)
    *maps, _ = figure.axes
    (limits,) = {axes.collections[0].get_clim() for axes in maps}
    assert len(maps) == 6 and limits[0] == -limits[1] and all(axes.lines for axes in maps)
    assert (maps[0].get_xlim(), maps[0].get_ylim()) == ((0, 30), (20, 50))
    zoomed = plots.map_of(result.dJ_dtaux.sel(lat=slice(30, 40)).T, result)
    assert zoomed.axes[0].get_ylim() == (30, 40)
    plots.animate(result.dJ_dtaux_by_time[:3], tmp_path / "wind.gif", result)
    assert pytest.importorskip("PIL.Image").open(tmp_path / "wind.gif").n_frames == 3
    for draw in (plots.map_of, plots.section):
        with pytest.raises(ValueError, match="this needs"):
            draw(result.adjoint_u)


def test_a_run_that_cannot_fit_is_refused_at_once():
    experiment = double_gyre.experiment(days=1e7, resolution=2, arch=CPU())
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB"):
        sensitivity(experiment)


def test_users_text_is_never_read_as_mathematics(result):
    from matplotlib.text import Text

    text = r"_cost in $ at 5%^ in US$ \nope{"
    labels = {"long_name": text, "units": text}
    field = result.adjoint_eta[:2].assign_attrs(labels)
    series = ("iteration", [2.0, 1.0], labels)
    history = xr.Dataset(
        {"J": series, "cost": series, "k_history": series}, attrs={"title": text, "controls": "k"}
    )
    for figure in (
        plots.map_of(field[0], result, subtitle=text),
        plots.panels(field),
        plots.section(field[0, :, 0].rename(lat="z"), text),
        plots.tuning_progress(history),
    ):
        figure.draw_without_rendering()
        shown = [t.get_text().replace(r"\$", "$") for t in figure.findobj(Text)]
        assert sum(text in each for each in shown) >= 2
