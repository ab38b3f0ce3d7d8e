"""A command that is killed at any moment resumes to the unbroken result."""

import itertools
import os
import signal
import sys
from pathlib import Path

import pytest
import xarray as xr

from undertow.experiments.cli import main
from undertow.model.io.locks import exclusive

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="the commands are run in forks of the test"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

SCRIPT = """
from undertow.experiments import *
from undertow.experiments.gallery import double_gyre

def experiment():
    simulation = double_gyre.experiment(days=0.0625, resolution=2, dt=600).simulation
    gauge = {"x": [5.0], "y": [35.0], "time": [1800.0], "value": [1e-3]}
    misfit = Misfit("eta", gauge, error=1e-3)
    return Experiment(simulation=simulation, objective=misfit, controls=["drag", "viscosity"])
"""
COMMANDS = {
    "snapshots": (["run", "--every", "0.025"], ["output.nc", "restart.nc"]),
    "means": (["run", "--every", "0.025", "--mean"], ["output.nc", "restart.nc"]),
    "tune": (["tune", "--iterations", "2"], ["tuning.nc"]),
}
CHANGES_TO_FILES = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, p, **__: Path(p).touch())
    Path("script.py").write_text(SCRIPT)


def killed_at(moment, command, folder):
    """Run a command in a child process that is killed before file operation number `moment`.

    Returns False if the command finishes first.
    """
    if not (child := os.fork()):
        moments, sync = itertools.count(), os.fsync

        def count():
            if next(moments) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

        def audit(event, args):
            if event in CHANGES_TO_FILES and folder in str(args[0]):
                count()

        try:
            sys.addaudithook(audit)
            os.fsync = lambda descriptor: (count(), sync(descriptor))
            os._exit(main([*command, "--out", folder]))
        finally:
            os._exit(2)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


@pytest.mark.parametrize(
    ("name", "stride"),
    [
        ("means", 5),
        ("tune", 7),
        *(pytest.param(name, 1, marks=pytest.mark.validation) for name in COMMANDS),
    ],
)
def test_a_kill_at_each_moment(name, stride):
    (verb, *options), files = COMMANDS[name]
    command = [verb, "script.py", *options]
    assert main([*command, "--out", "unbroken"]) == 0
    for moment in itertools.count(0, stride):
        if not killed_at(moment, command, folder := f"killed-{moment}"):
            break
        resume = ["--resume"] * os.path.exists(folder)
        assert main([*command, "--out", folder, *resume]) == 0, moment
        assert sorted(os.listdir(folder)) == sorted(os.listdir("unbroken")), moment
        for file in files:
            xr.testing.assert_equal(*(xr.load_dataset(f"{f}/{file}") for f in (folder, "unbroken")))
    print(f"\n{name}: killed at {moment // stride} moments")
    assert moment > 15


def test_a_resume_keeps_the_schedule_and_finds_the_newest_folder():
    command = ["run", "script.py", "--every", "0.025", "--mean"]
    assert main(command) == 0 and killed_at(30, command, "results/script-2")
    assert main(["run", "script.py", "--resume"]) == 0
    xr.testing.assert_equal(*map(xr.load_dataset, Path("results").glob("*/output.nc")))


def test_output_without_its_restart_is_not_replaced(capsys):
    assert main(["run", "script.py", "--out", "out"]) == 0
    os.remove("out/restart.nc")
    before = Path("out/output.nc").read_bytes()
    assert main(["run", "script.py", "--out", "out", "--resume"]) == 1
    assert "no restart.nc" in capsys.readouterr().err
    assert Path("out/output.nc").read_bytes() == before


@pytest.mark.parametrize("verb", ["run", "sensitivity", "check", "tune"])
def test_a_folder_that_is_being_written_is_refused(verb, capsys):
    (folder := Path("out")).mkdir()
    (folder / "restart.nc").write_text("theirs")
    with exclusive(folder):
        assert main([verb, "script.py", "--out", "out", "--overwrite"]) == 1
    assert "being written by another run" in capsys.readouterr().err
    assert [path.read_text() for path in folder.iterdir()] == ["theirs"]
