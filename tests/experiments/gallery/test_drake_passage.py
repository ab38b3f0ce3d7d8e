"""The world ocean: on an analytic planet here, and on the real data for `make validate`."""

import numpy as np
import pytest
from architectures import assert_close

from undertow import ad
from undertow.experiments import sensitivity
from undertow.experiments.analysis.differences import perturb_control
from undertow.experiments.gallery.drake_passage import experiment


def test_the_section_spans_the_passage(analytic_planet):
    drake = experiment(resolution=2)
    ((lon, _, south, north),) = drake.objective.outlines(drake.simulation.model.grid)
    assert lon == 292 and abs(south + 68) <= 1 and abs(north + 56) <= 1


@pytest.mark.parametrize("resolution", [0.5, 1, 1.7, 2, 3, 4, 5])
def test_geography(earth, resolution):
    from scipy.ndimage import label

    drake = experiment(resolution=resolution)
    grid, depth = drake.simulation.model.grid, drake.simulation.model.to_xarray().depth
    assert depth.min() >= 10 and depth.sel(lat=42, lon=51, method="nearest").isnull()
    ((lon, _, south, north),) = drake.objective.outlines(grid)
    assert abs(lon - 292) <= resolution / 2 and south <= -66 and -57 <= north <= -49
    america = depth.sel(lat=slice(-5, 30), lon=slice(255, 300))
    bodies = america.copy(data=label(america.notnull())[0])
    pacific, caribbean = (
        int(bodies.sel(lat=y, lon=x, method="nearest")) for y, x in [(3, 270), (15, 285)]
    )
    assert 0 not in (pacific, caribbean) and pacific != caribbean


def test_gradients(either_planet):
    check_gradients(resolution=4, days=3)


def test_gradients_at_one_degree(earth):
    check_gradients(resolution=1, days=10)


def check_gradients(resolution, days):
    drake = experiment(resolution=resolution, days=days)
    result = sensitivity(drake, check=True)
    print(f"\nDrake Passage at {resolution} degrees: J = {float(result.J):.4f} Sv")
    assert 5 < result.J < 30
    assert result.dJ_dtaux.sel(lat=slice(-70, -55)).mean() > 0  # westerlies drive it
    np.testing.assert_array_equal(result.dJ_ddepth.isnull(), result.depth.isnull())

    controls = drake.control_values()
    J, gradients = ad.value_and_grad(drake.evaluate)(controls)
    with_fewer_snapshots = sensitivity(experiment(days, resolution, snapshots=23))
    for name in controls:
        reported, gradient = result[f"dJ_d{name}"], np.asarray(gradients[name])
        np.testing.assert_array_equal(reported, with_fewer_snapshots[reported.name])
        assert_close(reported.fillna(0), gradient, 1e-13)  # looking at the adjoint reorders sums
        line = perturb_control(drake, controls, name, gradients[name])
        steps = np.array([4, 2, 1]) * (1e-5 if name == "depth" else 3e-3)
        remainders = np.abs([line.at(h) - J - h * line.slope for h in steps])
        orders = np.log2(remainders[:-1] / remainders[1:])
        print(f"{name}: differences {reported.check_relative_error:.1e}, Taylor orders {orders}")
        assert reported.check_relative_error < 1e-6
        np.testing.assert_allclose(orders, 2, atol=0.1)
