"""The figures of a fit show the numbers of its result."""

import numpy as np
import pytest
import xarray as xr
from figures import faults, legend_of, mesh, title
from linear_basin import ERROR, twin

from undertow.experiments import Control, plots, tune
from undertow.experiments.plots.parts.units import format_estimate
from undertow.experiments.plots.reports import pictures
from undertow.experiments.plots.reports.page import report


@pytest.fixture(scope="module")
def history():
    winds = [Control("taux", uniform=True, prior=0.05), Control("tauy", uniform=True)]
    return tune(twin(winds), uncertainty=True, hessian="gauss-newton")


def test_the_model_is_drawn_against_the_observations(history):
    figure = plots.fit(history, "gauges 0")
    before, after, _ = figure.axes[0].lines
    np.testing.assert_array_equal(before.get_xdata(), history.fit_1_observed)
    np.testing.assert_array_equal(before.get_ydata(), history.fit_1_before)
    np.testing.assert_array_equal(after.get_ydata(), history.fit_1_after)
    error = ERROR * float(history.fit_1_chi_squared[-1]) ** 0.5
    assert legend_of(figure)[1] == f"after: r.m.s. error {error:.2g} m"
    assert figure.axes[0].get_xlabel() == "Observed sea-surface height (m)"
    series = plots.fit(history, against="time").axes[0].lines[0]
    np.testing.assert_allclose(series.get_xdata(), history.fit_1_time / 86400)
    with pytest.raises(ValueError, match="term must pick one"):
        plots.fit(history, "floats")


def test_residuals_are_mapped_and_counted(history):
    _, after, _ = plots.residual_map(history).axes
    dots, order = after.collections[-1], np.argsort(history.fit_1_x.to_numpy())
    np.testing.assert_allclose(dots.get_offsets()[:, 1], history.fit_1_y[order])
    np.testing.assert_allclose(dots.get_array(), history.fit_1_residual_after[order])
    assert title(after) == f"After: χ²/N = {float(history.fit_1_chi_squared[-1]):.3g}"
    counts, edges, _ = plots.residual_histogram(history).axes[0].patches[1].get_data()
    assert counts.sum() == 12
    np.testing.assert_array_equal(counts, np.histogram(history.fit_1_residual_after, edges)[0])


def test_parameters_have_their_prior_and_posterior_ranges(history):
    eastward, northward = plots.parameters(history).axes
    prior, posterior = (bar[2][0].get_segments()[0][:, 0] for bar in eastward.containers)
    np.testing.assert_allclose(prior, [0.05, 0.15])
    np.testing.assert_allclose(
        posterior, history.taux.item() + history.taux_std.item() * np.r_[-1, 1]
    )
    assert len(northward.containers) == 1  # it has no prior


def test_an_estimate_has_the_digits_of_its_error():
    assert format_estimate(19772.3, 203) == "19770 ± 200"
    assert format_estimate(0.13912, 0.0104) == "0.139 ± 0.010"
    assert format_estimate(5.0234e-4, 2.7e-6) == "(5.023 ± 0.027)\N{MULTIPLICATION SIGN}10⁻⁴"


def test_increments_vary_in_depth_and_time():
    axes = {"k_time": [0.0, 86400], "z": [-5.0, -20], "y": [0.0, 1e3], "x": [0.0, 1e3, 2e3]}
    change = xr.DataArray(np.arange(24.0).reshape(2, 2, 2, 3), axes)
    tuned = (7 + change).assign_attrs(long_name="mixing", units="m2 s-1")
    history = xr.Dataset({"k": tuned, "k_start": 7 + 0 * change}, attrs={"controls": "k"})
    ax = plots.increment(history, "k").axes[0]
    np.testing.assert_array_equal(mesh(ax)[2], change.mean(["k_time", "x"]))
    assert title(ax) == "Tuned change in mixing, mean of 2 records, zonal mean"
    ax = plots.increment(history, "k", against="depth").axes[1]
    assert title(ax) == "At 20 m depth" and (mesh(ax)[2] == change.mean("k_time")[1]).all()
    ax = plots.increment(history, "k", against="time").axes[1]
    assert title(ax) == "Day 1" and (mesh(ax)[2] == change[1, 0]).all()


def test_the_standard_figures_and_the_report(history):
    assert not [fault for each in pictures(history).values() for fault in faults(each.figure())]
    page = report([("tuning.nc", history, {})], "folder", {})
    assert format_estimate(history.taux.item(), history.taux_std.item()) in page
