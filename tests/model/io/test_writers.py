"""Output and restart files are correct and survive failures, for each kind of model."""

import errno
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from atmospheres import busy_atmosphere, busy_primitive
from oceans import rough_world
from stratified import DT, busy_sphere, sphere

from undertow import ad
from undertow.kernels import CPU
from undertow.model import (
    HydrostaticModel,
    NetCDFWriter,
    RestartWriter,
    Simulation,
    TimeSeries,
    WindStress,
    load_restart,
    save_restart,
)


def gusty_world(arch):
    return rough_world(arch, wind_stress=WindStress(TimeSeries([0, 0.7, 3000], [0.1, -0.3, 0.2])))


@pytest.fixture(params=[gusty_world, busy_sphere, busy_atmosphere, busy_primitive])
def make(request):
    return request.param


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(model, stop_time, *callbacks, dt=DT):
    return Simulation(model, dt=dt, stop_time=stop_time, callbacks=callbacks).run()


def assert_same_bits(model, other):
    assert (model.time, model.iteration) == (other.time, other.iteration)
    for name, field in model.state().items():
        assert (
            field.to_numpy(halo=True).tolist() == other.state()[name].to_numpy(halo=True).tolist()
        )


@pytest.mark.parametrize(("dt", "pause", "stop"), [(DT, 3 * DT, 9.5 * DT), (0.1, 0.3, 1)])
def test_a_restart_changes_no_bit(arch, make, dt, pause, stop):
    run(make(arch), pause, RestartWriter("restart.nc", 2 * dt), dt=dt)
    load_restart(resumed := make(arch), "restart.nc")
    assert_same_bits(run(resumed, stop, dt=dt), run(make(arch), stop, dt=dt))
    assert resumed.iteration == 10


def test_export_changes_no_bit(make):
    exports = lambda model: model.to_xarray(), NetCDFWriter("out.nc", DT, mean=True)
    assert_same_bits(run(make(CPU()), 4 * DT, *exports), run(make(CPU()), 4 * DT))


def test_snapshots_and_means(arch, make):
    states = [run(make(arch), 0).to_xarray()]  # a spectral model begins by truncating its fields
    writers = NetCDFWriter("a/snapshots.nc", 2 * DT), NetCDFWriter("means.nc", 3 * DT, mean=True)
    run(make(arch), 7 * DT, *writers, lambda model: states.append(model.to_xarray()))
    every, snapshots, means = xr.concat(states, "time"), *(xr.load_dataset(w.path) for w in writers)
    assert snapshots.time.values.tolist() == [0, 2 * DT, 4 * DT, 6 * DT]
    assert means.time_bounds.values.tolist() == [[0, 3 * DT], [3 * DT, 6 * DT], [6 * DT, 7 * DT]]
    assert set(means.data_vars) == set(every.data_vars) - {"depth", "orography"}
    for name in means.data_vars:
        np.testing.assert_array_equal(snapshots[name], every[name][:7:2])
        np.testing.assert_allclose(means[name][1], every[name][4:7].mean("time"), atol=1e-13)


@pytest.mark.filterwarnings("ignore")
def test_xgcm_finds_the_grid():
    xgcm = pytest.importorskip("xgcm")
    run(busy_sphere(CPU()), DT, NetCDFWriter("out.nc", DT))
    out = xr.load_dataset("out.nc").isel(time=-1).fillna(0)
    grid = xgcm.Grid(out)
    assert grid.axes["Z"].coords == {"center": "z", "left": "z_w"} and {"X", "Y"} < set(grid.axes)
    # Continuity, from the file alone. Nothing crosses the floor or a wall.
    dy = 6.37122e6 * np.radians(2)
    U = out.u * out.thickness_u * dy
    V = out.v * out.thickness_v * dy * np.cos(np.radians(out.lat_v))
    ends = {"X": "periodic", "Y": "fill", "Z": "fill"}
    net = [
        grid.diff(f, a, padding=ends[a]) for f, a in ((U, "X"), (V, "Y"), (-out.w * out.area, "Z"))
    ]
    assert float(abs(sum(net)).max()) < 1e-12 * float(abs(U).max())


def test_a_resumed_run_carries_on_in_its_file(make):
    run(make(CPU()), 6 * DT, NetCDFWriter("unbroken.nc", DT))
    model = run(make(CPU()), 2 * DT, writer := NetCDFWriter("out.nc", DT))
    save_restart(model, "restart.nc")
    run(model, 5 * DT, writer)
    load_restart(model, "restart.nc")
    run(model, 6 * DT, NetCDFWriter("out.nc", DT))
    xr.testing.assert_equal(xr.load_dataset("out.nc"), xr.load_dataset("unbroken.nc"))


def test_other_files_are_left_alone(tmp_path):
    model = run(rough_world(), DT, NetCDFWriter("out.nc", DT))
    before = (tmp_path / "out.nc").read_bytes()
    for start, fields in ((rough_world(), None), (run(rough_world(), DT), None), (model, ["u"])):
        with pytest.raises(FileExistsError):
            run(start, 2 * DT, NetCDFWriter("out.nc", DT, fields=fields))
    with pytest.raises(ValueError, match="no field `T`"):
        run(model, 2 * DT, NetCDFWriter("out.nc", DT, fields="T", overwrite=True))
    assert (tmp_path / "out.nc").read_bytes() == before and model.iteration == 1
    run(model, 2 * DT, NetCDFWriter("out.nc", DT, fields="u", overwrite=True))
    assert [*xr.load_dataset("out.nc").data_vars] == ["u"]


@pytest.mark.parametrize("writer", [NetCDFWriter, RestartWriter])
@pytest.mark.parametrize("good_writes", [0, 1])
def test_a_full_disk_leaves_the_last_good_file(tmp_path, monkeypatch, writer, good_writes):
    model = run(rough_world(), DT, callback := writer("file.nc", DT))
    before, allowed = (
        xr.load_dataset("file.nc"),
        iter(range(good_writes * (writer is NetCDFWriter))),
    )

    def sync(descriptor):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match=r"cannot write file\.nc: No space"):
        run(model, 2 * DT, callback)
    xr.testing.assert_identical(xr.load_dataset("file.nc"), before)
    assert [path.name for path in tmp_path.iterdir()] == ["file.nc"]


KILLED_SCRIPT = """
import resource, signal, sys
from oceans import rough_world
from undertow.model import NetCDFWriter, Simulation

def limit(model):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

writer = NetCDFWriter("out.nc", 900)
Simulation(rough_world(), dt=900, stop_time=9e4, callbacks=[writer, limit]).run()
"""


@pytest.mark.skipif(os.name != "posix", reason="it needs a limit on the size of files")
def test_a_kill_in_the_middle_of_a_record(tmp_path):
    env = os.environ | {"PYTHONPATH": os.path.dirname(sys.modules["oceans"].__file__)}
    assert subprocess.run([sys.executable, "-c", KILLED_SCRIPT], env=env).returncode < 0
    found = xr.load_dataset("out.nc")
    assert (tmp_path / "out.nc").stat().st_size == 30_000 and found.time.size > 2
    run(rough_world(), float(found.time[-1]), NetCDFWriter("whole.nc", DT))
    xr.testing.assert_equal(found, xr.load_dataset("whole.nc"))


def test_a_restart_that_does_not_fit_changes_nothing(tmp_path):
    save_restart(run(busy_sphere(CPU()), DT), "good.nc")
    good = xr.load_dataset("good.nc")
    (tmp_path / "short.nc").write_bytes((tmp_path / "good.nc").read_bytes()[:-500])
    files = {
        "a newer Undertow": good.assign_attrs(undertow_restart_version=3),
        "not a restart file": xr.Dataset(good.data_vars, good.coords),
        "from a ShallowWaterModel": good.assign_attrs(model="ShallowWaterModel"),
        "only the model has `dye`": good.drop_vars("dye"),
        "its grid is": good.isel(lat=slice(3)),
        "its coordinates": good.assign_coords(lat=good.lat + 1),
        "other coasts": good.fillna(0),
    }
    model = busy_sphere(CPU())
    for message, dataset in files.items():
        dataset.to_netcdf("bad.nc")
        with pytest.raises(ValueError, match=message):
            load_restart(model, "bad.nc")
    for path, message in (("short.nc", "damaged"), ("none.nc", "No such file")):
        with pytest.raises(ValueError, match=message):
            load_restart(model, path)
    assert_same_bits(model, busy_sphere(CPU()))


def test_writing_under_a_gradient_changes_nothing():
    def J(model, *writers):
        Simulation(model, dt=DT, stop_time=6 * DT, snapshots=2, callbacks=writers).run()
        return (model.u**2).sum()

    writers = NetCDFWriter("out.nc", 2 * DT, mean=True), RestartWriter("restart.nc", DT)
    found, expected = ad.grad(J)(rough_world(), *writers), ad.grad(J)(rough_world())
    np.testing.assert_array_equal(found.depth, expected.depth)
    assert xr.load_dataset("out.nc").time.size == 3


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))])
def test_a_stop_anywhere_among_the_callbacks_resumes_to_the_same_records(tmp_path, order):
    def stop(model):
        if model.time == when:
            raise KeyboardInterrupt

    def resumed(folder):
        def save_by_hand(model):
            if model.iteration % 2 == 0:
                save_restart(model, folder / "restart.nc")

        model = rough_world()
        if (folder / "restart.nc").exists():
            load_restart(model, folder / "restart.nc")
        writers = [NetCDFWriter(folder / n / "out.nc", 3 * DT, mean=n != "a") for n in "abc"]
        restarts = [RestartWriter(folder / "restart.nc", 5 * DT), save_by_hand]
        groups = writers, restarts, [stop]
        run(model, 7 * DT, *(callback for n in order for callback in groups[n]))
        return [xr.load_dataset(writer.path) for writer in writers]

    when = None
    expected = resumed(tmp_path / "unbroken")
    for step in (1, 2, 6, 7):
        when = step * DT
        with pytest.raises(KeyboardInterrupt):
            resumed(tmp_path / "killed")
        when = None
        for found, unbroken in zip(
            resumed((tmp_path / "killed").rename(tmp_path / str(step))), expected, strict=True
        ):
            xr.testing.assert_equal(found, unbroken)


def test_a_mean_that_a_restart_does_not_carry_is_reported():
    model = run(rough_world(), DT, NetCDFWriter("out.nc", DT, mean=True))
    with pytest.warns(UserWarning, match="leave out days"):
        run(run(model, 4 * DT), 5 * DT, NetCDFWriter("out.nc", DT, mean=True))
    assert xr.load_dataset("out.nc").time_bounds.values.tolist() == [[0, DT], [4 * DT, 5 * DT]]


def test_an_error_in_one_writer_leaves_no_file_of_another(tmp_path):
    (tmp_path / "out.nc").write_text("mine")
    with pytest.raises(FileExistsError):
        run(rough_world(), DT, RestartWriter("restart.nc", DT), NetCDFWriter("out.nc", DT))
    assert [path.name for path in tmp_path.iterdir()] == ["out.nc"]


def test_two_runs_cannot_write_one_file():
    def another_run(model):
        run(rough_world(), DT, RestartWriter("restart.nc", DT))

    with pytest.raises(OSError, match="being written by another run"):
        run(rough_world(), DT, RestartWriter("restart.nc", DT), another_run)


def test_any_tracer_name_survives_a_restart():
    names = "T T_tendency u_tendency température 温度 lon_u z_w self attrs coordinates J".split()

    def ocean(values):
        return HydrostaticModel(sphere(CPU()), tracers=dict(zip(names, values, strict=True)))

    save_restart(saved := ocean(range(1, len(names) + 1)), "restart.nc")
    load_restart(loaded := ocean([0] * len(names)), "restart.nc")
    assert_same_bits(loaded.with_parameters(), saved)
    with pytest.raises(ValueError, match="`lon_u` is the name of a coordinate"):
        NetCDFWriter("out.nc", DT).start(Simulation(saved, dt=DT, stop_time=DT))
