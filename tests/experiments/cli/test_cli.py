"""The `undertow` command writes its results, protects existing ones and reports errors briefly."""

import json
import pkgutil
import runpy
from pathlib import Path

import pytest
import xarray as xr

from undertow.experiments import gallery
from undertow.experiments.cli import main
from undertow.experiments.gallery import double_gyre

SMALL_GYRE = ["double-gyre", "--set", "resolution=2", "--set", "days=1.5"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("UNDERTOW_TRACEBACK", raising=False)


@pytest.fixture
def blank_pictures(monkeypatch):
    """Save empty files in place of pictures, since rendering takes most of a small run's time."""
    monkeypatch.setattr(
        "matplotlib.figure.Figure.savefig", lambda _, path, **__: Path(path).touch()
    )


def test_the_command_writes_labelled_gradients_and_maps(tmp_path, capsys):
    assert main(["sensitivity", *SMALL_GYRE, "--out", "a/b"]) == 0
    printed = capsys.readouterr()
    assert all(
        text in printed.out for text in ("J = ", "dJ/ddrag = ", "Finite-difference", "Time taken")
    )
    assert "reverse sweep" in printed.err
    maps = {"dJ_dtaux.png", "dJ_dtauy.png", "dJ_ddepth.png", "eta_final.png"}
    maps |= {"adjoint_eta.png", "adjoint_norm.png"}
    assert {path.name for path in (tmp_path / "a/b").iterdir()} == maps | {"gradients.nc"}

    result = xr.load_dataset("a/b/gradients.nc")
    assert result.undertow_format_version == 1 and json.loads(result.settings)["days"] == 1.5
    expected = {
        "taux": (("lat", "lon_u"), "1e6 m5 s-1 N-1"),
        "tauy": (("lat_v", "lon"), "1e6 m5 s-1 N-1"),
        "depth": (("lat", "lon"), "1e6 m2 s-1"),
        "drag": ((), "1e6 m2"),
    }
    for name, labels in expected.items():
        gradient = result[f"dJ_d{name}"]
        assert (gradient.dims, gradient.units) == labels and gradient.check_relative_error < 1e-6
    assert result.dJ_dtaux[:, 0].isnull().all()
    # The flow is nearly linear in the wind, so J is nearly the wind times its gradient.
    assert float((result.taux * result.dJ_dtaux).sum()) == pytest.approx(float(result.J), rel=0.01)


def test_results_go_to_a_new_folder_unless_one_is_named(tmp_path, blank_pictures):
    for _ in range(2):
        assert main(["sensitivity", *SMALL_GYRE, "--no-check"]) == 0
    assert sorted(p.name for p in (tmp_path / "results").iterdir()) == [
        "double-gyre",
        "double-gyre-2",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["drake-passage", "--set", "bathymetry=nowhere.nc"], "nowhere.nc: No such file"),
        (["drake-passage", "--set", f"bathymetry={__file__}"], "it is not NetCDF"),
        (["drake-passage", "--set", "wind=."], "Is a directory"),
        (["double-gyre", "--set", "dayz=3"], "unknown --set key `dayz`; did you mean `days`"),
        (["double-gyre", "--set", "days=ten"], "days must be a finite number"),
        (["double-gyre", "--set", "days"], "key=value"),
        (["double-gyre", "--set", "days=0"], "no steps"),
        (["double-gyre", "--set", "resolution=0"], "resolution must be"),
        (["double-gyre", "--set", "arch=cuda"], "with --arch"),
        (["double-gyre", "--set", "resolution=1e-5"], "needs about 2,160,00"),
        (["double-gyre", "--set", "days=1e6"], "GB; shorten the run"),
        (["double-gyre", "--set", "days=1e12"], "more than 1,000,000,000 steps"),
        (["double-gyre", "--set", "dt=1e-300"], "more than 1,000,000,000 steps"),
        (["double-gyre", "--set", "snapshots=0"], "snapshots must be"),
        (["gyre-twin", "--set", "days=1e12"], "10,000,000 readings"),
        (["channel", "--set", "nz=1000000000"], "nz from 1 to 10,000"),
        ([*SMALL_GYRE, "--bins", "1000000000"], "bins must be"),
        (["double-gire"], "did you mean `double-gyre`"),
        (["missing.py"], "no such script"),
        ([*SMALL_GYRE, "--set", "dt=5000"], "dt = 5000 s is unstable"),
        ([*SMALL_GYRE, "--set", "wind=1e6"], "blew up"),
        ([*SMALL_GYRE, "--out", f"{__file__}/inside"], "cannot write results"),
    ],
)
def test_failures_are_short_and_leave_nothing(tmp_path, capsys, arguments, message):
    assert main(["sensitivity", *arguments]) == 1
    lines = capsys.readouterr().err.splitlines()
    assert message in lines[-1] and len(lines) <= 2
    assert not list(tmp_path.iterdir())


def test_a_full_disk_keeps_the_earlier_results(tmp_path, monkeypatch, capsys, blank_pictures):
    def fail(*args, **kwargs):
        raise RuntimeError("NetCDF: HDF error")

    (tmp_path / "gradients.nc").write_text("earlier")
    monkeypatch.setattr(xr.Dataset, "to_netcdf", fail)
    command = ["sensitivity", *SMALL_GYRE, "--no-check", "--out", "."]
    assert main(command) == 1 and "with --overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 1
    assert "cannot write results" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_double_gyre_on_cuda_matches_the_cpu(cuda, capsys, blank_pictures):
    for arch in ("cpu", "cuda"):
        assert main(["sensitivity", *SMALL_GYRE, "--no-check", "--arch", arch, "--out", arch]) == 0
    assert "on the GPU" in capsys.readouterr().out
    expected, found = (xr.load_dataset(f"{arch}/gradients.nc") for arch in ("cpu", "cuda"))
    assert json.loads(found.settings)["arch"] == "CUDA(device=0)"
    for name, values in expected.items():
        scale = float(abs(values).max())
        assert scale > 0 or name == "tauy"
        xr.testing.assert_allclose(found[name], values, rtol=0, atol=1e-12 * scale)


def test_a_users_script_on_a_plane(tmp_path, cuda, capsys):
    (tmp_path / "channel.py").write_text(
        """
from undertow.experiments import Experiment, SectionTransport
from undertow.kernels import CPU
from undertow.model import *

def experiment(days=1, stress=0.1):
    grid = RectilinearGrid(CPU(), (4, 5), x=(0, 1e6), y=(0, 1e6), topology=("bounded", "periodic"))
    model = ShallowWaterModel(grid, depth=100, wind_stress=WindStress(stress), density=1000.0)
    simulation = Simulation(model, dt=864, stop_time=days * DAY)
    section = SectionTransport(0, 5e5, window=DAY / 4)
    return Experiment(title="Channel", simulation=simulation, objective=section, controls=["taux"])
"""
    )
    assert main(["sensitivity", "channel.py", "--set", "stress=0.2", "--set", "days=0.5"]) == 0
    result = xr.load_dataset("results/channel/gradients.nc")
    # Uniform acceleration: the mean over steps 26 to 50 is the transport after 38 of them.
    assert float(result.J) == pytest.approx(0.2 / 1000 * 38 * 864)
    assert float(result.dJ_dtaux.sum()) == pytest.approx(float(result.J) / 0.2)
    assert main(["sensitivity", "channel.py", "--arch", "cuda"]) == 1
    assert "give its `experiment` a parameter `arch`" in capsys.readouterr().err


def test_the_errors_point_to_scripts_and_to_set(capsys):
    assert main(["sensitivity", "coast"]) == 1 and "your own script.py" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["sensitivity", "double-gyre", "--days", "3"])
    assert "--days 3; give an experiment's settings as --set" in capsys.readouterr().err


def test_list_and_new(tmp_path, capsys):
    assert main(["list"]) == 0
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert listed >= {"baroclinic-wave", "heat-flux"}
    assert main(["new", "double-gyre"]) == 0
    script = tmp_path / "my_double_gyre.py"
    script.write_text(script.read_text().replace("= 0.75", "= 2"))
    assert main(["new", "double-gyre"]) == 1 and "exists" in capsys.readouterr().err
    assert main(["list", script.name]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "resolution=2" in printed and "viscosity 5000 m2 s-1 >= 0" in printed


@pytest.mark.parametrize("name", [m.name for m in pkgutil.iter_modules(gallery.__path__)])
def test_a_copy_of_each_script_runs_outside_the_gallery(name):
    assert main(["new", name.replace("_", "-")]) == 0
    assert callable(runpy.run_path(f"my_{name}.py")["experiment"])


def test_check_and_plot(tmp_path, capsys):
    assert main(["check", *SMALL_GYRE, "--out", "out"]) == 0
    assert capsys.readouterr().out.count("passed") == 5
    taylor = xr.load_dataset("out/check.nc").remainder.sel(control="viscosity")
    assert float(taylor[0] / taylor[1]) == pytest.approx(100, rel=0.05)
    assert main(["run", *SMALL_GYRE, "--every", "0.5"]) == main(["plot", "double-gyre"]) == 0
    assert (tmp_path / "results/double-gyre/eta.gif").read_bytes().startswith(b"GIF")
    (picture := tmp_path / "out/check.png").write_text("mine")
    assert main(["plot", "out"]) == 0 and picture.read_bytes() == b"mine"
    assert main(["plot", "out", "--overwrite"]) == 0 and picture.read_bytes() != b"mine"
    assert main(["plot", "results/double-gyre/restart.nc"]) == main(["plot", "channel"]) == 1


def test_pictures_are_replaced_only_when_asked_and_then_none_is_left_stale(tmp_path):
    source = Path(double_gyre.__file__).read_text()
    (script := tmp_path / "gyre.py").write_text(source)
    command = ["sensitivity", str(script), "--no-check", "--out", str(tmp_path)]
    command += ["--set", "resolution=2", "--set", "days=0.1"]
    (mine := tmp_path / "dJ_dtaux.png").write_text("mine")
    assert main(command) == 0 and mine.read_text() == "mine"
    script.write_text(source.replace('"tauy", "depth", ', ""))
    assert main([*command, "--overwrite"]) == 0 and mine.stat().st_size > 1000
    assert not (tmp_path / "dJ_dtauy.png").exists()


@pytest.mark.parametrize("line", ["return nothing", "return int('a')", "return 1 +"])
def test_an_error_in_a_script_names_its_line(tmp_path, capsys, line):
    (script := tmp_path / "broken.py").write_text(f"def experiment(**others):\n    {line}\n")
    assert main(["list", str(script)]) == 1
    assert "broken.py, line 2" in capsys.readouterr().err


def test_data_is_written_before_pictures_and_outlives_their_failure(monkeypatch, capsys):
    def draw(figure, path, **options):
        assert Path("out/gradients.nc").exists()
        if "taux" in str(path):
            raise TypeError("no such colour")
        Path(path).touch()

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", draw)
    assert (
        main(["sensitivity", *SMALL_GYRE, "--set", "days=0.1", "--no-check", "--out", "out"]) == 0
    )
    assert "cannot draw out/dJ_dtaux.png: TypeError: no such colour" in capsys.readouterr().err
    assert {path.name for path in Path("out").glob("dJ*")} == {"dJ_dtauy.png", "dJ_ddepth.png"}
