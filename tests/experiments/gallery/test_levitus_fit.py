"""MITgcm's tutorial_global_oce_optim, checkpoint 68x, over ten days. It needs the public data."""

import numpy as np
import pytest

from undertow import ad
from undertow.experiments import sensitivity, tune
from undertow.experiments.gallery import levitus_fit, overturning

pytestmark = [pytest.mark.validation, pytest.mark.usefixtures("upstream")]
LAST_STEP = {
    "eta": {"max": [0.86412680344576], "min": [-1.3753143536171]},
    "u": {"max": [0.17213304377365], "min": [-0.086308021638214]},
    "v": {"max": [0.097975170634169], "min": [-0.11617501604504]},
    "T": {"max": [29.819148752622], "min": [-1.914818848721]},
    "S": {"max": [37.429039897076], "min": [29.752074562627]},
}


@pytest.fixture
def upstream(data, monkeypatch):
    monkeypatch.setenv("UNDERTOW_DATA", str(data / "upstream"))


def test_the_cost_the_adjoint_and_the_state_are_mitgcms(arch):
    experiment = levitus_fit.experiment(10, arch=arch)
    controls = experiment.control_values()
    J, gradient = ad.value_and_grad(experiment.evaluate)(controls)
    assert pytest.approx(6.20023228182337, rel=1e-11) == J
    published = [-2.70384203444403e-06, -2.77397605795952e-06, -2.69091500991181e-06]
    np.testing.assert_allclose(gradient["heat_flux"].to_numpy()[1, 42:45], published, rtol=1e-10)
    controls["heat_flux"][1, 42] = 0.1
    assert float(experiment.evaluate(controls)) == pytest.approx(6.20023202518715, rel=1e-11)
    final = experiment.simulation.run().to_xarray()
    for name, extremes in LAST_STEP.items():
        found = float(final[name].max()), float(final[name].min())
        np.testing.assert_allclose(found, [*extremes["max"], *extremes["min"]], rtol=1e-9)


def test_twelve_iterations_fit_as_well_as_mitgcms_manual():
    cost = tune(levitus_fit.experiment()).cost
    assert cost[0] == pytest.approx(6.1, abs=0.1) and cost[-1] < 2.8


def test_the_overturning_answers_the_wind_as_ekman_and_kelvin_waves_say():
    result = sensitivity(overturning.experiment(days=90, years=10), bins=3)
    assert 12 < float(result.J) < 25 and result.warnings == "[]"
    earliest, _, latest = result.dJ_dtaux_by_time
    # An eastward stress drives a transport of tau / (rho f) to the south, across the whole basin.
    # The return flow is spread over the depth, so about a fifth of it lies above 1080 m.
    width = 64 * np.pi / 180 * 6.37e6 * np.cos(np.radians(24))
    ekman = -width / (1035 * 2 * 7.292e-5 * np.sin(np.radians(24))) / 1e6
    band = float(latest.sel(lat=slice(20, 28), lon_u=slice(280, 345)).sum())
    print(f"\nJ is {float(result.J):.2f} Sv, and the response is {band / ekman:.2f} of Ekman's")
    assert 0.6 < band / ekman < 1
    # A westerly in the eastern equatorial Atlantic deepens the thermocline along Africa, and the
    # wave takes weeks to reach the section. There it drives water above 1080 m to the south.
    gulf = {"lat": slice(0, 8), "lon_u": slice(336, 356)}
    assert earliest.sel(gulf).sum() < -10 * abs(latest.sel(gulf).sum())


def test_the_data_reduces_the_error_most_where_the_prior_is_widest():
    result = tune(levitus_fit.experiment(10), 2, uncertainty=True, modes=4)
    # In ten days, a flux only warms the top level: by its mean over the steps' ends, 5.5 days'.
    response = 5.5 * 86400 / (1035 * 3994 * 50) * result.heat_flux_prior_std / 0.5201
    expected = 1 - (1 + response**2) ** -0.5
    ratio = (result.heat_flux_error_reduction / expected).sel(lat=slice(-20, 20))
    assert 0.8 < float(ratio.median()) < 1.2
