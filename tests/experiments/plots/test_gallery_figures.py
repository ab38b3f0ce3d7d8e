"""No standard figure of a gallery experiment has text that overlaps, is cut off or is too small."""

import pytest
import xarray as xr
from figures import faults, notes

from undertow.experiments import singular_vectors
from undertow.experiments.cli import main
from undertow.experiments.gallery import baroclinic_wave
from undertow.experiments.plots.reports import pictures
from undertow.experiments.plots.reports.page import report

pytestmark = [pytest.mark.validation, pytest.mark.filterwarnings("ignore::UserWarning")]

SMALL_RUNS = [
    "sensitivity drake-passage days=1 resolution=4",
    "sensitivity channel days=0.1 nx=16 nz=8",
    "sensitivity global-ocean days=0.5",
    "sensitivity overturning days=0.5 years=0.05",
    "sensitivity jet days=1 truncation=21",
    "sensitivity orography days=3 truncation=21",
    "sensitivity baroclinic-wave days=1 truncation=21 levels=8",
    "sensitivity held-suarez days=0.5 windows=2 spin_up_days=1 truncation=21 levels=8",
    "run global-ocean days=0.5",
    "run baroclinic-wave days=1 truncation=21 levels=8",
    "tune column-mixing",
    "tune gyre-twin days=2",
    "tune gyre-4dvar days=4",
    "tune station-papa days=60 fitted_days=40",
    "tune heat-flux days=1",
    "tune levitus-fit days=10",
]
OPTIONS = {"sensitivity": ["--no-check"], "run": ["--mean"], "tune": ["--iterations", "2"]}
FILES = {"sensitivity": "gradients.nc", "run": "output.nc", "tune": "tuning.nc"}


def readable_figures(result):
    """Check the figures and the report of a result, and return the figures by name."""
    figures = {p.stem: p.figure() for p in pictures(result).values() if not p.is_animation}
    assert figures and not [(name, found) for name, f in figures.items() if (found := faults(f))]
    assert "<h2>" in report([("result.nc", result, {})], "folder", {})
    return figures


@pytest.mark.parametrize("line", SMALL_RUNS)
def test_an_experiment(line, earth, tmp_path, monkeypatch):
    monkeypatch.setattr("undertow.experiments.cli.jobs._png_pictures", lambda _: {})
    command, name, *settings = line.split()
    options = [word for setting in settings for word in ("--set", setting)]
    assert main([command, name, *options, *OPTIONS[command], "--out", str(tmp_path)]) == 0
    readable_figures(xr.load_dataset(tmp_path / FILES[command]))


def test_singular_vectors():
    steady = baroclinic_wave.experiment(days=0.5, truncation=21, levels=8, bump=0)
    result = singular_vectors(steady, y=(30, 70), tolerance=0.1)
    ax = readable_figures(result)["initial_temperature_section"].axes[0]
    assert f"grows {result.singular_value.item():.3g} times in a 0.5-day run" in notes(ax)
