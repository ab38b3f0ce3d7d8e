"""What the tests compare with the release, and the script that recorded it.

With the released commit installed, `python tests/support/release.py FOLDER` writes the files in
`tests/release/0.1.0`. They are never written again from later code.
"""

import dataclasses
import functools
import importlib
import inspect
import json
import lzma
import pickle
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import planet
import pytest
from atmospheres import busy_atmosphere
from oceans import rough_world
from stratified import DT, busy_sphere

from undertow import ad, experiments, kernels, model
from undertow.experiments import cli, datasets, sensitivity
from undertow.kernels import CPU
from undertow.model import NetCDFWriter, RestartWriter, Simulation

try:
    from undertow.experiments.cli import entry_point, scripts
except ImportError:  # in the release, `cli` is one module
    from undertow.experiments import cli as entry_point
    from undertow.experiments import scripts

PACKAGES = "kernels", "ad", "model", "experiments", "experiments.plots"
GYRE = ["double-gyre", "--set", "resolution=2", "--set", "dt=600"]
COLUMN = ["column-mixing", "--set", "dt=600"]
COMMANDS = {
    "sensitivity": ["sensitivity", *GYRE, "--set", "days=0.25", "--bins", "1", "--no-check"],
    "check": ["check", *GYRE, "--set", "days=0.25"],
    "tune": ["tune", *COLUMN, "--iterations", "2"],
    "run": ["run", *GYRE, "--set", "days=0.25", "--every", "0.25"],
}
MODELS = {"shallow_water": rough_world, "hydrostatic": busy_sphere, "spectral": busy_atmosphere}
TINY = {
    "channel": {"nx": 6, "nz": 4, "days": 0.1},
    "column-mixing": {"dt": 600},
    "double-gyre": {"resolution": 2, "days": 0.5},
    "drake-passage": {"resolution": 4, "days": 0.25},
    "global-ocean": {"days": 0.0625},
    "gyre-twin": {"cells": 8, "days": 2, "gauges": 4},
    "heat-flux": {"days": 0.0625},
    "jet": {"truncation": 10, "days": 1},
    "orography": {"truncation": 10, "days": 1},
}
NEED_DATA = "drake-passage", "global-ocean", "heat-flux", "orography"


def resolve(dotted):
    """The object called `module:name.member`."""
    module, _, path = dotted.partition(":")
    found = importlib.import_module(module)
    for name in path.split("."):
        found = getattr(found, name)
    return found


def parameters(function):
    """The name, kind and default of each parameter, or None if there is no signature."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def public_names():
    for package in PACKAGES:
        module = importlib.import_module(f"undertow.{package}")
        for name in module.__all__:
            yield (dotted := f"{module.__name__}:{name}")
            if inspect.isclass(cls := getattr(module, name)):
                ours = [base for base in cls.__mro__ if base.__module__.startswith("undertow")]
                members = {m for base in ours for m in vars(base) if not m.startswith("_")}
                yield from (f"{dotted}.{m}" for m in sorted(members) if m in documented())
    for name in scripts.gallery_names():
        yield f"undertow.experiments.gallery.{name.replace('-', '_')}:experiment"
    for name, value in vars(datasets).items():
        is_ours = getattr(value, "__module__", None) == datasets.__name__
        if is_ours or name.endswith("_CREDIT"):
            yield f"{datasets.__name__}:{name}"


@functools.cache
def documented():
    """The names in the manual and the gallery, which decide what members are public."""
    root = Path(inspect.getfile(experiments)).parents[1]
    files = *root.glob("docs/**/*.md"), *root.glob("experiments/gallery/*.py")
    return {word for file in files for word in re.findall(r"[.`](\w+)", file.read_text("utf-8"))}


def flags():
    """Those of each command."""
    (commands,) = entry_point._parser()._subparsers._group_actions
    return {
        name: sorted(parser._option_string_actions) for name, parser in commands.choices.items()
    }


def gallery_values(name, arch):
    """J, and the extremes, the mean and a weighted mean of each gradient."""
    result = sensitivity(scripts.load(name)(**TINY[name], arch=arch), bins=1)
    found = {"J": [float(result.J)]}
    for control in result.controls.split():
        values = np.nan_to_num(result[f"dJ_d{control}"].to_numpy()).ravel()
        weights = np.cos(np.arange(values.size))  # so that a value in another place shows
        found[control] = [values.min(), values.max(), values.mean(), np.mean(weights * values)]
    return found


def gallery_values_on_the_planet():
    """Those of the experiments that read data, with the analytic planet's files."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNDERTOW_DATA", folder)
        patch.setattr(datasets, "REGISTRY", planet.write(Path(folder)))
        return {name: gallery_values(name, CPU()) for name in NEED_DATA}


def run_with_writers(ocean, folder, steps):
    field = ocean.primary_field
    writers = [
        NetCDFWriter(folder / "snapshots.nc", 2 * DT, fields=field),
        NetCDFWriter(folder / "means.nc", 2 * DT, fields=field, mean=True),
        RestartWriter(folder / "restart.nc", 2 * DT),
    ]
    return Simulation(ocean, dt=DT, stop_time=steps * DT, callbacks=writers).run()


def objects_to_pickle():
    """Return objects that together hold an instance of every public class that can be pickled."""
    gyre = scripts.load("double-gyre")(**TINY["double-gyre"])
    writers = [NetCDFWriter("means.nc", 3600, mean=True), RestartWriter("restart.nc", 3600)]
    sphere = model.GaussianGrid(CPU(), truncation=5)
    return {
        **{name: scripts.load(name)(**TINY[name]) for name in ("channel", "column-mixing", "jet")},
        **{name: make(CPU()) for name, make in MODELS.items()},
        "double-gyre": gyre,
        "with writers": dataclasses.replace(gyre.simulation, callbacks=writers),
        "barotropic": model.BarotropicModel(sphere),
        "schemes": [model.WENO5(), model.Upwind3(), model.SplitExplicitFreeSurface()],
        "objectives": [
            experiments.Energy(),
            experiments.HeatContent(),
            experiments.Measure(abs),
            experiments.Overturning(y=30, x=(280, 360)),
            experiments.PointValue("eta", x=1, y=2),
        ],
        "ranges": [
            kernels.KernelParameters((3,), (-1,)),
            kernels.OffsetStaticSize(range(-1, 2)),
        ],
        "annotations": [ad.Active(1.0), ad.Const(1.0), ad.Duplicated(1.0, 0.0), ad.Reverse],
    }


def record(folder):
    def save(name, table):
        rows = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
        (folder / name).write_text("{\n" + ",\n".join(rows) + "\n}\n")

    folder.mkdir(parents=True)
    save("signatures.json", {name: parameters(resolve(name)) for name in public_names()})
    save("flags.json", flags())
    save("gallery.json", {name: gallery_values(name, CPU()) for name in TINY})
    save("gallery_on_the_planet.json", gallery_values_on_the_planet())
    for name, command in COMMANDS.items():
        assert cli.main([*command, "--out", str(folder / name)]) == 0
    for picture in folder.glob("*/*.png"):
        picture.unlink()
    for name, make in MODELS.items():
        run_with_writers(make(CPU()), folder / name, 2)
    (folder / "model.pickle").write_bytes(pickle.dumps(rough_world()))
    (folder / "objects.pickle.xz").write_bytes(lzma.compress(pickle.dumps(objects_to_pickle())))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
