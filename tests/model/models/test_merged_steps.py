"""A run without a gradient takes many steps in one call, and nothing outside it can tell."""

import signal

import numpy as np
import pytest
from oceans import rough_world
from stratified import DT

from undertow.kernels.extend import Batch
from undertow.model import Simulation, TimeSeries, WindStress
from undertow.model.models.callbacks import read_only

STEPS = 300


@pytest.fixture
def batches(monkeypatch):
    """Merge at once, and list the batches that run."""
    found, run = [], Batch.run
    monkeypatch.setattr("undertow.kernels.programs.ir.merging._RUNS_PER_OPERATION", 0)
    monkeypatch.setattr(Batch, "run", lambda self, *args: (found.append(self), run(self, *args)))
    return found


def simulation(*callbacks):
    model = rough_world()
    model.wind_stress = WindStress(TimeSeries([0, 90 * DT], [0.1, -0.1], period=200 * DT))
    return Simulation(model, dt=DT, stop_time=STEPS * DT, callbacks=callbacks)


def states_after(steps):
    """The surface height after some steps, from a loop that does not use `Simulation`."""
    run, states = simulation(), {}
    run.stop_time = 0
    step = (model := run.run()).stepper(DT)
    for n in range(1, max(steps) + 1):
        step((n - 1) * DT, DT)
        states |= {n: model.eta.to_numpy()} if n in steps else {}
    return states


def test_a_run_with_varying_forcing_takes_few_calls(batches):
    eta = simulation().run().eta
    assert len(batches) < STEPS / 8
    np.testing.assert_array_equal(eta, states_after([STEPS])[STEPS])


@pytest.mark.parametrize("steps", [(1, 70, 71, 250), range(1, STEPS)])
def test_a_callback_sees_the_state_of_its_own_step(batches, steps):
    seen = {}

    @read_only
    def look(model):
        if model.iteration in steps:
            seen[model.iteration] = model.eta.to_numpy()

    simulation(look).run()
    np.testing.assert_equal(seen, states_after(steps))


def test_a_run_that_a_callback_stops_has_taken_all_its_steps(batches):
    @read_only
    def stop(model):
        if model.iteration == 90:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        (run := simulation(stop)).run()
    np.testing.assert_array_equal(run.model.eta, states_after([90])[90])


def test_ctrl_c_during_merged_steps_leaves_the_state_at_the_clock(batches, monkeypatch):
    def interrupted(batch, *args):
        if batch.operations[50:]:
            signal.raise_signal(signal.SIGINT)
        run_batch(batch, *args)

    run_batch, before = Batch.run, signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Batch, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        (run := simulation()).run()
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    steps = run.model.iteration
    assert 60 < steps < STEPS
    np.testing.assert_array_equal(run.model.eta, states_after([steps])[steps])
