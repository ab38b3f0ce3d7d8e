"""The spectral models on the workbench."""

import dataclasses
import os

import numpy as np
import pytest
import xarray as xr
from atmospheres import busy_atmosphere, busy_barotropic

from undertow.experiments import (
    BoxMean,
    Control,
    Energy,
    Experiment,
    Misfit,
    PointValue,
    SectionTransport,
    sensitivity,
    tune,
)
from undertow.experiments.cli import main
from undertow.experiments.gallery import orography
from undertow.kernels import CPU
from undertow.model import BarotropicModel, GaussianGrid, Simulation, read_field

SMALL = ["--set", "truncation=10", "--set", "days=1", "--out", "."]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_objectives_of_a_solid_rotation():
    model = BarotropicModel(GaussianGrid(CPU(), 42), depth=1.0, density=1.0)
    model.set(u=lambda lon, lat: np.cos(np.radians(lat)))
    a = model.grid.radius
    for objective, exact in [
        (Energy(), 4 * np.pi * a**2 / 3),
        (SectionTransport(0, (0, 90)), a / 1e6),
        (BoxMean("vorticity", x=(-20, 20), y=(0, 90)), 1 / a),
        (PointValue("u", -1, 60), 0.5),
    ]:
        assert float(objective.diagnostic(model)(model)) == pytest.approx(exact, rel=1e-3)


def test_the_adjoint_and_the_bins_are_whole():
    simulation = Simulation(busy_atmosphere(CPU()), dt=900, stop_time=7200)
    objective, controls = BoxMean("v", x=(0, 90), y=(10, 70)), ["vorticity", "eta", "eta_target"]
    experiment = Experiment(simulation=simulation, objective=objective, controls=controls)
    result = sensitivity(experiment, bins=4)
    halfway = dataclasses.replace(simulation, model=simulation.model.with_parameters())
    dataclasses.replace(halfway, stop_time=3600).run()
    later = sensitivity(dataclasses.replace(experiment, simulation=halfway))
    for found, expected in [
        (result.adjoint_vorticity[2], later.dJ_dvorticity_per_area),
        (result.adjoint_eta[-1], result.dJ_deta_per_area),
        (result.dJ_deta_target_by_time.sum("time"), result.dJ_deta_target),
    ]:
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11 * float(abs(expected).max()))


def test_progress_through_a_model_without_a_surface(capsys):
    simulation = Simulation(busy_barotropic(CPU()), dt=900, stop_time=1800)
    experiment = Experiment(simulation=simulation, objective=Energy(), controls=["vorticity"])
    assert sensitivity(experiment, progress=True).dJ_dvorticity.any()
    assert "reverse sweep" in capsys.readouterr().err


def test_tuning():
    simulation = Simulation(busy_atmosphere(CPU()), dt=900, stop_time=7200)
    truth = dataclasses.replace(simulation, model=simulation.model.with_parameters(depth=7e3)).run()
    controls = ["depth", Control("orography", smoothing=2e6, prior=1e-6)]
    objective = Misfit("eta", truth.eta.to_xarray())
    history = tune(Experiment(simulation=simulation, objective=objective, controls=controls))
    assert float(history.depth) == pytest.approx(7e3, rel=1e-4)


def test_the_jet(tmp_path):
    assert main(["sensitivity", "jet", *SMALL]) == main(["run", "jet", *SMALL]) == 0
    result = xr.load_dataset("gradients.nc")
    assert result.dJ_dvorticity.dims == ("lat", "lon") and result.dJ_deta.units == "s-1 m-1"
    assert all(result[f"dJ_d{n}"].check_relative_error < 1e-6 for n in result.controls.split())
    assert {"dJ_dvorticity.png", "adjoint_vorticity.png"} < set(os.listdir(tmp_path))
    assert set(xr.load_dataset("output.nc")) == {"vorticity", "divergence", "eta", "u", "v"}


def test_the_earths_mountains(earth, data):
    for file in (None, str(data / "as-users-bring-them" / "etopo20.cdf")):
        ground = orography.experiment(orography=file).simulation.model.to_xarray().orography
        tibet, pacific = (ground.sel(lat=33, lon=x, method="nearest") for x in (88, 200))
        assert 4500 < tibet < 5500 and pacific == 0
    with pytest.raises(ValueError, match="nowhere above sea level"):
        read_field(f"{data}/ocean-4deg/bathymetry_4deg.nc:bathymetry", "orography")


def test_the_gradient_by_the_mountains(either_planet):
    ground = orography.experiment().simulation.model.to_xarray().orography
    plateau, sea = (ground.sel(lat=33, lon=x, method="nearest") for x in (88, 200))
    assert 4500 < plateau < 5500 and sea == 0
    assert main(["sensitivity", "orography", *SMALL]) == 0
    assert xr.load_dataset("gradients.nc").dJ_dorography.check_relative_error < 1e-6
