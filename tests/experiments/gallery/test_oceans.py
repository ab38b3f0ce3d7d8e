"""The three-dimensional gallery, and `undertow run`."""

import os
import subprocess
import sys

import numpy as np
import planet
import pytest
import xarray as xr

from undertow.experiments import Overturning
from undertow.experiments.cli import main
from undertow.experiments.gallery import global_ocean
from undertow.kernels import CPU
from undertow.model import HydrostaticModel, LatitudeLongitudeGrid

SMALL_GYRE = ["double-gyre", "--set", "resolution=2", "--set", "dt=600"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_run_can_be_resumed_and_is_never_overwritten(capsys):
    def run(days, *options):
        return main(["run", *SMALL_GYRE, "--set", f"days={days}", "--every", "0.5", *options])

    assert run(2, "--out", "whole") == run(1, "--out", "parts") == 0
    assert run(2, "--out", "parts") == run(1, "--out", "parts", "--resume") == 1
    assert run(2, "--resume") == run(2, "--out", "new", "--resume") == 1
    assert run(2, "--out", "parts", "--resume", "--set", "wind=1") == 1
    errors = capsys.readouterr().err
    assert all(
        text in errors
        for text in ("with --resume", "day 1 already", "results/ has no", "No such", "wind=0.1")
    )
    assert run(2, "--out", "parts", "--resume") == 0
    for name in ("output.nc", "restart.nc"):
        whole, parts = (xr.load_dataset(f"{folder}/{name}") for folder in ("whole", "parts"))
        xr.testing.assert_equal(whole, parts)
    assert xr.load_dataset("whole/output.nc").time.size == 5


def test_a_small_channel(tmp_path):
    settings = ["--set", "nx=6", "--set", "nz=4", "--set", "days=0.1"]
    assert main(["sensitivity", "channel", *settings, "--out", "."]) == 0
    result = xr.load_dataset("gradients.nc")
    assert all(result[f"dJ_d{n}"].check_relative_error < 1e-6 for n in result.controls.split())
    assert result.dJ_dT_per_volume.units == "1e6 s-1 K-1"
    assert result.dJ_ddiffusivity.dims == ("z_w", "y", "x")
    assert {"dJ_dT.png", "dJ_dT_section.png", "dJ_dheat_flux.png"} < set(os.listdir(tmp_path))


def test_the_global_ocean_puts_each_file_in_its_place(analytic_planet):
    experiment, maps = global_ocean.experiment(), planet.four_degree()
    model, grid = experiment.simulation.model, experiment.simulation.model.grid
    np.testing.assert_array_equal(grid.surface.is_wet(), maps["bathymetry"] < 0)
    assert experiment.objective.outlines(grid) == [[280, 344, 24, 24]]
    for ours, theirs in (
        (model.heat_flux, maps["ncep_qnet"]),
        (model.freshwater_flux, maps["ncep_emp"]),
        (model.tracers["S"], maps["lev_s"][0]),
        (model.tracers["T"], np.maximum(maps["lev_t"][0], -1.9)),
    ):
        ours = ours.to_xarray().to_numpy()
        np.testing.assert_array_equal(ours[ours == ours], theirs[ours == ours])


def test_the_global_ocean_is_mitgcms(earth, data):
    experiment = global_ocean.experiment()
    model, grid = experiment.simulation.model, experiment.simulation.model.grid
    assert [grid.surface.is_wet().sum(), grid.is_wet().sum()] == [2315, 29309]
    assert grid.volumes().sum() == pytest.approx(1.3226782436723e18, rel=1e-12)
    assert experiment.objective.outlines(grid) == [[280, 344, 24, 24]]
    fluxes, start = (
        xr.load_dataset(data / "ocean-4deg" / f"{name}_4deg.nc", decode_times=False)
        for name in ("ncep_fluxes", "levitus_ts_january")
    )
    for ours, theirs in ((model.heat_flux, fluxes.qnet), (model.tracers["S"], start.salt)):
        ours = ours.to_xarray().to_numpy()
        np.testing.assert_array_equal(ours[ours == ours], theirs.to_numpy()[ours == ours])


def test_an_overturning_across_the_seam():
    land = np.tile([0, 0, 1, 0, 1, 0], (4, 1))
    grid = LatitudeLongitudeGrid(
        CPU(), (3, 4, 6), longitude=(0, 360), latitude=(-20, 20), z=(-300, 0), land=land
    )
    objective = Overturning(-30, 1, depth=190)
    assert objective.outlines(grid) == [[300, 480, 0, 0]]
    J = 1e6 * objective.diagnostic(model := HydrostaticModel(grid, v=0.5))(model)
    assert float(J) == pytest.approx(0.5 * 200 * np.pi * grid.radius)
    with pytest.raises(ValueError, match="crosses no sea"):
        Overturning(150, 0).diagnostic(model)


@pytest.mark.validation
def test_five_years_of_the_global_ocean(earth):
    options = ["--set", "days=1800", "--every", "360", "--mean", "--out", "."]
    assert main(["run", "global-ocean", *options]) == 0
    year = xr.load_dataset("output.nc").isel(time=-1)
    dy = 6.37e6 * np.radians(4)
    V = (year.v * year.thickness_v * dy * np.cos(np.radians(year.lat_v)) / 1e6).sel(lat_v=24)
    atlantic = V.sel(lon=slice(280, 344))
    overturning = float(atlantic.sel(z=slice(0, -1080)).sum())
    drake = float((year.u * year.thickness_u * dy / 1e6).sel(lon_u=292, lat=slice(-70, -50)).sum())
    print(f"\nOverturning {overturning:.1f} Sv; Drake Passage {drake:.1f} Sv")
    assert 12 < overturning < 25 and 110 < drake < 190
    for basin in (atlantic, V.sel(lon=slice(120, 250))):
        upper = basin.sel(z=slice(0, -1080)).sum("z", min_count=1).dropna("lon")
        assert upper.argmax("lon") < 3 and upper.max() > 10  # a western boundary current


@pytest.mark.validation
def test_a_year_of_its_gradient_fits_in_two_gigabytes(earth):
    command = ["sensitivity", "global-ocean", "--set", "days=360", "--no-check", "--out", "."]
    # On Linux a child inherits its parent's peak, so a small process starts the command.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", measure, sys.executable, "-m", "undertow.experiments", *command]
    )
    peak = int(output.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    print(f"\nThe peak was {peak / 1e9:.2f} GB")
    assert peak < 2e9
    assert xr.load_dataset("gradients.nc").dJ_dtaux.dims == ("taux_time", "lat", "lon_u")
