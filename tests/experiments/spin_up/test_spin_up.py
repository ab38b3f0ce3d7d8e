"""An experiment starts from its spun-up state, which is cached by all that decides it."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from undertow import ad
from undertow.experiments import BoxMean, Experiment, Misfit, SpinUp, observe, sensitivity, tune
from undertow.experiments.cli import main
from undertow.experiments.spin_up import running
from undertow.kernels import CPU
from undertow.model import (
    HydrostaticModel,
    LinearDrag,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    SimulationError,
    TimeSeries,
    WindStress,
    save_restart,
)

DT = 600.0
BOX = BoxMean("eta", x=(0, 2e5))


def basin(drag=1e-3):
    grid = RectilinearGrid(CPU(), (8, 8), x=(0, 8e5), y=(0, 8e5))
    wind = WindStress(TimeSeries([0, 7 * DT], [0.0, 0.1], period=14 * DT))
    return ShallowWaterModel(grid, depth=100, wind_stress=wind, drag=LinearDrag(drag))


def experiment(spin_up_steps=30, steps=6, drag=1e-3, callbacks=(), objective=BOX):
    return Experiment(
        simulation=Simulation(basin(drag), dt=DT, stop_time=steps * DT, callbacks=callbacks),
        objective=objective,
        controls=["drag", "eta"],
        spin_up=SpinUp(spin_up_steps * DT),
    )


def unbroken(steps, drag=1e-3):
    return Simulation(basin(drag), dt=DT, stop_time=steps * DT).run()


def has_state_of(model, expected):
    pairs = zip(model.state().values(), expected.state().values(), strict=True)
    return model.time == expected.time and all(np.array_equal(a, b) for a, b in pairs)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Give each test its own spin-ups, but keep the compiled kernels."""
    monkeypatch.setattr("undertow.experiments.spin_up.store.folder", lambda: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


@pytest.fixture
def steps_taken(capsys):
    """Return a function that gives the lengths of the spin-ups since its last call."""

    def lengths():
        lines = [line.split() for line in capsys.readouterr().err.splitlines()]
        return [int(words[1]) for words in lines if words[::2] == ["spin-up:", "steps"]]

    return lengths


def test_the_run_carries_on_from_the_spin_up_as_if_unbroken(steps_taken):
    lazy = experiment()
    assert steps_taken() == []
    J, gradients = ad.value_and_grad(lazy.evaluate)({"drag": 1e-3})  # spins up under a tape
    assert pytest.approx(unbroken(36).eta.to_numpy()[:, :2].mean(), rel=1e-12) == J
    by_hand = Experiment(
        simulation=Simulation(unbroken(30), dt=DT, stop_time=36 * DT),
        objective=BOX,
        controls=lazy.controls,
    )
    result = sensitivity(lazy)
    xr.testing.assert_equal(result, sensitivity(by_hand))
    assert gradients["drag"] == pytest.approx(float(result.dJ_ddrag), rel=1e-12)
    assert json.loads(result.spin_up)["duration"] == 30 * DT == result.start_day * 86400
    assert np.array_equal(tune(lazy, 1).eta_start, unbroken(30).eta)
    assert steps_taken() == [30] and lazy.simulation.model.time == 0
    assert float(pickle.loads(pickle.dumps(lazy)).evaluate({})) == J
    assert float(*lazy.run(lazy.simulation)) == J and lazy.simulation.model.time == 36 * DT


def test_the_cache_is_shared_by_other_runs_and_extended_but_never_stale(steps_taken):
    first = experiment()
    first.spun_up().run()
    assert has_state_of(first.spun_up().model, unbroken(30))
    other = experiment(steps=9, objective=BoxMean("u"))
    assert has_state_of(other.spun_up().model, unbroken(30)) and steps_taken() == [30]
    assert has_state_of(experiment(41).spun_up().model, unbroken(41)) and steps_taken() == [11]
    assert has_state_of(experiment(20.5).spun_up().model, unbroken(20.5))
    assert has_state_of(experiment(25).spun_up().model, unbroken(25))
    first.simulation.model.drag = LinearDrag(2e-3)
    assert has_state_of(first.spun_up().model, unbroken(30, drag=2e-3))
    assert steps_taken() == [21, 25, 30]


def test_an_interrupted_spin_up_carries_on(monkeypatch, steps_taken, cache):
    monkeypatch.setattr(running, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(running, "_MAX_SHARE_OF_SAVING", np.inf)

    def interrupt(self, model):
        if model.iteration == 25:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running.Progress, "after_step", interrupt)
        experiment().spun_up()
    assert has_state_of(experiment().spun_up().model, unbroken(30))
    assert steps_taken() == [30, 10] and len([*cache.glob("*/*.nc")]) == 1


def test_a_damaged_entry_is_made_again(cache, steps_taken):
    experiment().spun_up()
    (file,) = cache.glob("*/*.nc")
    contents = bytearray(file.read_bytes())
    contents[-300] ^= 1
    file.write_bytes(contents)
    for _ in range(2):
        assert has_state_of(experiment().spun_up().model, unbroken(30))
    assert steps_taken() == [30, 30]


def test_an_unwritable_cache_costs_only_a_warning(cache):
    cache.touch()
    with pytest.warns(UserWarning, match="cannot keep the spin-up"):
        assert has_state_of(experiment().spun_up().model, unbroken(30))


def test_parameters_that_a_callback_changes_are_not_lost_in_the_cache(cache):
    def roughen(model):
        if model.iteration == 5:
            model.drag = LinearDrag(5e-3)

    with pytest.warns(UserWarning, match="not cached"):
        model = experiment(callbacks=[roughen]).spun_up().model
    assert model.drag == LinearDrag(5e-3) and not [*cache.glob("*/*.nc")]


def test_observation_times_are_read_on_the_continuing_clock():
    table = {"x": [1e5], "y": [4e5], "time": [33 * DT]}
    value = observe(Simulation(basin(), dt=DT, stop_time=36 * DT), "eta", table)
    assert float(experiment(objective=Misfit("eta", table | {"value": value})).evaluate({})) < 1e-30
    with pytest.raises(ValueError, match="outside the run"):
        experiment(objective=Misfit("eta", table | {"time": [DT], "value": value}))


def test_the_history_of_another_time_step_is_kept_as_a_restart_file_keeps_it():
    grid = RectilinearGrid(CPU(), (2, 4, 4), x=(0, 4e5), y=(0, 4e5), z=(0, -50, -100))
    simulation = Simulation(HydrostaticModel(grid, last_dt=DT), dt=DT, stop_time=DT)
    # Stepping would need many kernels, and only what the stepper is told matters here.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HydrostaticModel, "stepper", lambda *_: lambda *_: None)
        for dt in (DT, 2 * DT):
            spun_up = Experiment(simulation=simulation, objective=BOX, spin_up=SpinUp(4 * DT, dt))
            assert spun_up.spun_up().model.last_dt == DT


def test_mistakes_are_refused_before_the_spin_up(steps_taken):
    for bad in (-1, np.nan, "1y", None):
        with pytest.raises(ValueError, match="duration"):
            SpinUp(bad)
    with pytest.raises(TypeError, match="SpinUp"):
        dataclasses.replace(experiment(), spin_up=3600)
    with pytest.raises(SimulationError, match=r"in the spin-up.*unstable"):
        dataclasses.replace(experiment(), spin_up=SpinUp(1e6, dt=1e5))
    model = (lazy := experiment()).simulation.model
    with pytest.raises(SimulationError, match="original model"):
        dataclasses.replace(lazy, objective=lambda _: model.eta.sum()).evaluate({})
    assert steps_taken() == []


def test_the_command_starts_from_a_file_and_resumes_only_from_the_same(capsys, steps_taken):
    save_restart(unbroken(13), "a.nc")
    save_restart(unbroken(14), "b.nc")
    Path("script.py").write_text(
        f"import runpy\nbuild = runpy.run_path({__file__!r})['experiment']\n"
        "def experiment(days=6):\n    return build(steps=days)\n"
    )
    run = ["run", "script.py", "--out", "out"]
    assert main([*run, "--from", "script.py"]) == 1 and not Path("out").exists()
    assert main([*run, "--from", "a.nc"]) == 0 and steps_taken() == []
    further = [*run, "--resume", "--set", "days=8"]
    for wrong in ([], ["--from", "b.nc"]):
        assert main([*further, *wrong]) == 1 and "--from a.nc" in capsys.readouterr().err
    assert main([*run, "--from", "out/restart.nc", "--overwrite"]) == 1
    assert main([*further, "--from", "a.nc"]) == 0
    assert np.array_equal(xr.load_dataset("out/restart.nc").eta, unbroken(21).eta)

    assert main([*run, "--overwrite"]) == 0 and main(further) == 0 and steps_taken() == [30]
    assert np.array_equal(xr.load_dataset("out/restart.nc").eta, unbroken(38).eta)

    result = tune(dataclasses.replace(experiment(), start_from="a.nc"), 1, path="tuning.nc")
    assert result.start_from == "a.nc" and np.array_equal(result.eta_start, unbroken(13).eta)
    with pytest.raises(ValueError, match=r"started from a\.nc"):
        tune(experiment(), 2, path="tuning.nc", resume=True)
