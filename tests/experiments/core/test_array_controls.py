"""A component's array that is not a field is a control like any other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from linear_basin import basin, linearised, twin

from undertow.experiments import Control, attribute, check, sensitivity, tune
from undertow.model import parameter


@dataclass(frozen=True)
class Waves:
    amplitudes: Any = parameter("m s-2", "amplitudes of the push")

    def tendency(self, k, j, i, grid, state):
        return self.amplitudes[0] + self.amplitudes[1] * j + self.amplitudes[2] * i


def test_a_table_of_weights():
    start, prior = np.array([1e-6, 0, -2e-7]), np.array([1e-6, 2e-7, 3e-7])
    simulation = basin(forcing={"u": Waves(start)})
    experiment = twin(Control("amplitudes", prior=prior), simulation, truth={"amplitudes": -start})
    jacobian, innovations = linearised(
        experiment, [{"amplitudes": start + p} for p in np.diag(prior)]
    )

    gradients = sensitivity(experiment, check=True)
    slopes = -2 * innovations @ jacobian
    np.testing.assert_allclose(gradients.dJ_damplitudes, slopes / prior, rtol=1e-8)
    assert gradients.dJ_damplitudes.check_relative_error < 1e-6 and check(experiment).passed.all()
    assert float(attribute(gradients, amplitudes=prior).dJ) == pytest.approx(slopes.sum())

    result = tune(experiment, uncertainty=True, hessian="gauss-newton")
    covariance = np.linalg.inv(jacobian.T @ jacobian + np.eye(3))
    expected = start + prior * (covariance @ jacobian.T @ innovations)
    np.testing.assert_allclose(result.amplitudes, expected, rtol=1e-5)
    np.testing.assert_allclose(result.amplitudes_std, prior * np.sqrt(np.diag(covariance)))
    assert result.amplitudes.dims == ("amplitudes_axis_0",)
