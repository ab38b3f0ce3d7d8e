"""Means over windows, against the same windows made one at a time."""

import dataclasses

import numpy as np
import pytest
import xarray as xr
from atmospheres import busy_barotropic

from undertow.experiments import BoxMean, Experiment, sensitivity
from undertow.experiments.cli import main
from undertow.kernels import CPU
from undertow.model import Simulation

pytestmark = pytest.mark.filterwarnings("ignore:J is still drifting", "ignore:grid-scale noise")


def window(start):
    model = Simulation(busy_barotropic(CPU()), dt=900, stop_time=start).run()
    return Experiment(
        simulation=Simulation(model, dt=900, stop_time=start + 3600),
        objective=BoxMean("v", x=(0, 90), y=(10, 70)),
        controls=["u", "viscosity", "u_rate"],
    )


@pytest.mark.parametrize(("spacing", "workers"), [(None, 1), (1800, 2)])
def test_the_mean_and_its_standard_error(spacing, workers):
    result = sensitivity(window(0), bins=2, windows=3, spacing=spacing, workers=workers)
    singles = [sensitivity(window(n * (spacing or 3600)), bins=2) for n in range(3)]
    for name in ("J", "dJ_du", "dJ_dviscosity", "dJ_du_rate_by_time", "adjoint_v"):
        values = np.array([single[name] for single in singles])
        mean, error, size = values.mean(0), values.std(0, ddof=1) / 3**0.5, abs(values).max()
        np.testing.assert_allclose(result[name], mean, atol=1e-10 * size)
        np.testing.assert_allclose(result[f"{name}_standard_error"], error, atol=1e-10 * size)
    np.testing.assert_allclose(result.J_by_window, [single.J for single in singles])
    np.testing.assert_allclose(result.window * 86400, np.arange(3) * (spacing or 3600))
    xr.testing.assert_identical(result.time_bounds, singles[0].time_bounds)


def test_the_wind_by_lag():
    result, later = sensitivity(window(0), bins=2, check=True), window(1800)
    later = dataclasses.replace(
        later, simulation=dataclasses.replace(later.simulation, stop_time=3600)
    )
    assert result.dJ_du.check_relative_error < 1e-6
    for lag, expected in ((2, result.dJ_du_per_area), (1, sensitivity(later).dJ_du_per_area)):
        np.testing.assert_allclose(
            result.adjoint_u[lag], expected, atol=1e-11 * abs(expected).max().item()
        )


@pytest.mark.parametrize(
    "options", [{"windows": 0}, {"windows": 2.5}, {"spacing": 1}, {"workers": 0}]
)
def test_refusals(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        sensitivity(window(0), **options)


@pytest.mark.validation
@pytest.mark.parametrize(
    ("name", "options"),
    [("baroclinic-wave", []), ("held-suarez", ["--set", "spin_up_days=2", "--windows", "2"])],
)
def test_the_gallery(name, options, tmp_path, capsys):
    small = [f"--set={setting}" for setting in ("truncation=10", "levels=6", "days=1")]
    assert main(["sensitivity", name, *small, *options, "--out", str(tmp_path)]) == 0
    result = xr.load_dataset(tmp_path / "gradients.nc")
    assert all(result[f"dJ_d{n}"].check_relative_error < 1e-6 for n in result.controls.split())
    assert result.adjoint_u.dims == ("lag", "sigma", "lat", "lon")
    printed = capsys.readouterr()
    assert ("+/-" in printed.out) == bool(options) and "cannot draw" not in printed.err
