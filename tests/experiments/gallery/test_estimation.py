"""The gallery's calibration on a real mooring, and its 4D-Var twin."""

import numpy as np
import pytest

from undertow.experiments import Problem, tune
from undertow.experiments.gallery import gyre_4dvar, station_papa

pytestmark = pytest.mark.validation


def test_the_cost_and_its_gradient_at_station_papa(earth):
    """The numbers are from an independent model of the same column, in JAX."""
    problem = Problem(station_papa.experiment(days=240))
    J, gradient = problem.value_and_gradient(problem.start)
    assert pytest.approx(2785.902, abs=1e-3) == J
    expected = [-2178.3, 1690.6, -838.7, -883.7, -837.2, -6202.3]
    np.testing.assert_allclose(gradient, expected, atol=0.06)


def test_the_calibration_at_station_papa(earth):
    result = tune(station_papa.experiment(), uncertainty=True, hessian="gauss-newton")
    assert result.cost[-1] < 140 and result.held_out[-1] < 0.1 * result.held_out[0]
    assert float(result.heat_flux_std) == pytest.approx(30 * 0.034, rel=0.1)


def test_the_twins_errors_are_as_large_as_4dvar_says():
    """One twin's wind has only a few independent errors, so this pools four twins."""
    twins = [gyre_4dvar.experiment(days=4, cells=16, gauges=16, seed=seed) for seed in range(4)]
    results = [tune(twin, uncertainty=True) for twin in twins]
    for name in ("eta", "taux"):
        tuned, start, truth, std = (
            np.array([result[name + suffix] for result in results])
            for suffix in ("", "_start", "_truth", "_std")
        )
        assert np.nanmean((tuned - truth) ** 2) < 0.7 * np.nanmean((start - truth) ** 2)
        assert np.nanmean(((tuned - truth) / std) ** 2) ** 0.5 == pytest.approx(1, abs=0.2)
    costs = [float(result.cost[-1]) for result in results]
    assert sum(costs) == pytest.approx(256, abs=3 * np.sqrt(2 * 256))
