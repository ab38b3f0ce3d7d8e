"""Programs and files from the release keep working, and its gallery keeps its answers."""

import inspect
import json
import lzma
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import release
import xarray as xr
from oceans import rough_world
from stratified import DT

from undertow.experiments import attribute
from undertow.experiments.cli import main
from undertow.experiments.plots.reports import pictures
from undertow.kernels import CPU, Array
from undertow.model import Simulation, grids, load_restart

RELEASE = Path(__file__).with_name("0.1.0")
SIGNATURES, FLAGS, GALLERY, ON_THE_PLANET = (
    json.loads((RELEASE / f"{name}.json").read_text())
    for name in ("signatures", "flags", "gallery", "gallery_on_the_planet")
)


@pytest.fixture
def files(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "release")


def assert_same_values(found, expected):
    """To round-off, since another machine may have written one of them."""
    assert set(found.variables) >= set(expected.variables)
    for name, values in expected.variables.items():
        scale = float(abs(values).max())
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-9 * scale, err_msg=name)


def test_old_calls_still_bind():
    for name, old in SIGNATURES.items():
        function = release.resolve(name)
        if old is None:
            continue
        new, signature = release.parameters(function), inspect.signature(function)
        positional = [n for n, kind, _ in old if kind.startswith("POSITIONAL")]
        keywords = [n for n, kind, _ in old if kind.endswith(("OR_KEYWORD", "KEYWORD_ONLY"))]
        keywords = [n for n in keywords if n != "self"]
        by_position = signature.bind_partial(*positional).arguments
        assert all(by_position[n] == n for n in positional), name
        signature.bind_partial(**dict.fromkeys(keywords))
        defaults = {n: default for n, _, default in new}
        assert all(defaults[n] == default for n, _, default in old if default), name
        assert {kind for _, kind, _ in old if "VAR" in kind} <= {kind for _, kind, _ in new}, name
        required = {n for n, kind, default in new if not default and "VAR" not in kind}
        assert required <= {n for n, _, _ in old}, name


def test_the_grids_package_keeps_its_names():
    names = "CENTER CORNER HALO U_FACE V_FACE W_FACE Grid LatitudeLongitudeGrid Location"
    for name in [*names.split(), "RectilinearGrid", "SphericalGrid"]:
        assert hasattr(grids, name), name


def test_the_commands_keep_their_flags():
    now = release.flags()
    assert all(set(flags) <= set(now[command]) for command, flags in FLAGS.items())


def check_gallery(name, arch, answers):
    found = release.gallery_values(name, arch)
    for key, expected in answers[name].items():
        scale = np.abs(expected).max()
        np.testing.assert_allclose(found[key], expected, rtol=0, atol=1e-9 * scale, err_msg=key)


@pytest.mark.parametrize("name", GALLERY)
def test_the_gallery_keeps_its_answers(name, analytic_planet):
    check_gallery(name, CPU(), GALLERY | ON_THE_PLANET)


@pytest.mark.parametrize("name", GALLERY)
def test_the_gallery_keeps_its_answers_on_the_earth(name, arch, earth):
    check_gallery(name, arch, GALLERY)


@pytest.mark.parametrize("command", release.COMMANDS)
def test_results_open_and_can_be_drawn(command, tmp_path):
    (file,) = (f for f in (RELEASE / command).glob("*.nc") if f.name != "restart.nc")
    name, draw = next(iter(pictures(xr.load_dataset(file)).items()))
    draw(tmp_path / name)
    assert (tmp_path / name).stat().st_size > 1000


def test_gradients_can_be_attributed():
    result = xr.load_dataset(RELEASE / "sensitivity/gradients.nc")
    change = attribute(result, taux=lambda lon, lat, t: 0.01)
    assert float(change.dJ) == pytest.approx(0.01 * float(result.dJ_dtaux.sum()))


def test_a_run_resumes(files):
    command = ["run", *release.GYRE, "--set", "days=0.5", "--every", "0.25", "--out"]
    assert main([*command, str(files / "run"), "--resume"]) == 0
    assert main([*command, str(files / "unbroken")]) == 0
    assert_same_values(*(xr.load_dataset(files / f / "output.nc") for f in ("run", "unbroken")))


def test_a_search_resumes(files):
    command = ["tune", *release.COLUMN, "--iterations", "3", "--resume"]
    assert main([*command, "--out", str(files / "tune")]) == 0
    new, old = (xr.load_dataset(folder / "tune/tuning.nc") for folder in (files, RELEASE))
    np.testing.assert_allclose(new.cost[:3], old.cost, rtol=1e-8)
    assert new.cost[3] < old.cost[2]


@pytest.mark.parametrize("name", release.MODELS)
def test_each_model_resumes_in_its_files(files, name):
    load_restart(model := release.MODELS[name](CPU()), files / name / "restart.nc")
    release.run_with_writers(model, files / name, 4)
    release.run_with_writers(release.MODELS[name](CPU()), files / "unbroken", 4)
    for file in ("snapshots.nc", "means.nc", "restart.nc"):
        assert_same_values(*(xr.load_dataset(files / f / file) for f in (name, "unbroken")))


def test_a_pickled_model_runs():
    models = pickle.loads((RELEASE / "model.pickle").read_bytes()), rough_world()
    assert_same_values(*(Simulation(m, dt=DT, stop_time=DT).run().to_xarray() for m in models))


def test_pickled_objects_have_the_attributes_of_new_ones():
    old = pickle.loads(lzma.decompress((RELEASE / "objects.pickle.xz").read_bytes()))

    def compare(old, new, path):
        assert type(old) is type(new), path
        if isinstance(new, list | tuple):
            for n, pair in enumerate(zip(old, new, strict=True)):
                compare(*pair, f"{path}[{n}]")
        elif isinstance(new, dict) and all(isinstance(key, str) for key in new):
            for key, value in new.items():
                compare(old[key], value, f"{path}[{key!r}]")
        elif type(new).__module__.startswith("undertow.") and not isinstance(new, Array):
            for name, value in getattr(new, "__dict__", {}).items():
                compare(getattr(old, name), value, f"{path}.{name}")

    compare(old, release.objects_to_pickle(), "objects")
    assert float(old["double-gyre"].evaluate({})) == pytest.approx(*GALLERY["double-gyre"]["J"])
