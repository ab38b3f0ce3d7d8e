"""`sensitivity` warns of drift, stripes and accelerated steps, and only where they are."""

import dataclasses
import json
import warnings

import numpy as np
import pytest

from undertow.experiments import BoxMean, Experiment, Measure, Misfit, SpinUp, sensitivity
from undertow.experiments.analysis.drift import find_drift
from undertow.experiments.analysis.noise import is_striped
from undertow.experiments.analysis.sensitivities import _describe_acceleration
from undertow.experiments.gallery import global_ocean, jet
from undertow.kernels import CPU
from undertow.model import (
    DAY,
    LinearDrag,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    TimeSeries,
    WindStress,
)

YEAR = 360 * DAY
FLOW = BoxMean("u")


def warnings_of(experiment):
    with warnings.catch_warnings(record=True, action="always") as given:
        stored = json.loads(sensitivity(experiment).warnings)
    assert stored == [str(w.message) for w in given if w.category is UserWarning]
    return " ".join(stored)


def channel(taux=0.1, u=0.0, objective=FLOW, **options):
    """The flow tends to a balance of wind and drag, with an e-folding time of a day."""
    grid = RectilinearGrid(CPU(), (8, 8), x=(0, 8e6), y=(0, 8e6), topology=("bounded", "periodic"))
    drag = LinearDrag(100 / DAY)
    model = ShallowWaterModel(grid, depth=100, wind_stress=WindStress(taux), drag=drag, u=u)
    simulation = Simulation(model, dt=3600, stop_time=DAY)
    return Experiment(simulation=simulation, objective=objective, controls="drag", **options)


def test_a_forced_model_drifts_until_it_is_spun_up():
    assert "SpinUp(" in (message := warnings_of(channel())) and "--from" in message
    assert "Lengthen" in warnings_of(channel(spin_up=SpinUp(DAY / 8)))
    assert not warnings_of(channel(spin_up=SpinUp(5 * DAY)))


def test_other_changes_are_not_drift():
    seasons = TimeSeries([0, 3 * DAY], [-0.1, 0.1], period=6 * DAY)
    assert not warnings_of(channel(seasons, spin_up=SpinUp(13.5 * DAY)))
    assert not warnings_of(channel(TimeSeries([0, DAY], [0.0, 0.1])))  # a storm
    assert not warnings_of(channel(taux=0.0, u=1.0))  # a free decay
    assert not warnings_of(channel(objective=Misfit("u", 1.0)))


def test_sampling_for_drift_does_not_change_the_run():
    def meddle(model):
        model.u.set(model.u * 2)
        return model.u.mean() * (DAY / model.time)  # undefined at the start

    experiment = channel(objective=Measure(meddle))
    with pytest.warns(UserWarning, match="drifting"):
        assert float(sensitivity(experiment).J) == float(experiment.evaluate({}))


@pytest.mark.parametrize("years", [1.5, 2, 3.3])
@pytest.mark.parametrize("window", [0, YEAR, 20 * YEAR])
def test_a_trend_is_told_from_a_larger_cycle(years, window):
    times = np.linspace(0, years * YEAR, 65)
    for phase in range(6):
        cycle = 3 + 5 * np.sin(2 * np.pi * times / YEAR + phase)
        assert not find_drift(times, cycle, window=window, period=YEAR)
        assert find_drift(times, cycle + 4 * times / YEAR, window=window, period=YEAR)


def test_eddies_are_not_drift():
    times, noise = np.linspace(0, YEAR, 65), np.random.default_rng(0).normal(size=(200, 65))
    assert not any(find_drift(times, 1 + series) for series in noise)


def test_stripes_are_told_from_sharp_features():
    y, x = np.mgrid[-20:20, -20:20]
    smooth, wave = np.exp(-(x**2 + y**2) / 200), (-1.0) ** y
    for is_state in (False, True):
        for striped in (smooth * wave, smooth + 0.1 * wave, (smooth + 0.1 * wave).T):
            assert is_striped(np.where(x > 15, np.nan, striped), is_state=is_state)
    spike, line = 1.0 * (x**2 + y**2 == 0), 1.0 * (y == 0)
    sharp = [np.diff(feature, n, 0) for feature in (spike, line) for n in range(3)]
    for clean in (*sharp, 1.0 * (y > 0), smooth + 1e-3 * wave, 0 * smooth, np.ones((1, 1))):
        assert not is_striped(clean)


@pytest.mark.validation
def test_the_released_gallery(data, monkeypatch):
    monkeypatch.setenv("UNDERTOW_DATA", str(data / "upstream"))
    message = warnings_of(global_ocean.experiment())
    assert all(text in message for text in ("drifting", "dJ_dtaux", "CDScheme()"))
    message = warnings_of(jet.experiment())
    assert "drifting" not in message and "noise" not in message


def test_accelerated_steps_are_reported():
    simulation = dataclasses.replace(channel().simulation)
    assert _describe_acceleration(simulation) is None
    simulation.momentum_dt = simulation.dt / 10
    assert "distorts fast adjustment" in _describe_acceleration(simulation)
