"""The program IR: its printer and verifier, its passes, and the choice of threads."""

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, index, kernel, launch, profile, program
from undertow.kernels.backends.cpu.runtime.trials import Trials
from undertow.kernels.extend import Batch, Recorder, Slot, StepMerger, recording

SHAPE = 256, 512


@kernel
def double(out, a):
    out[index()] = 2 * a[index()]


@kernel
def from_the_north(out, a):
    j, i = index()
    out[j, i] = a[min(j + 1, a.shape[0] - 1), i]


@kernel
def halve_most(out, a):
    j, i = index()
    if i > 0:
        out[j, i] = a[j, i] / 2


def through_temporaries(*kernels):
    def function(out, a):
        launch(a.arch, None, SHAPE, double, a.arch.zeros(SHAPE), a)
        for k in kernels[:-1]:
            launch(a.arch, None, SHAPE, k, new := a.arch.zeros(SHAPE), a)
            a = new
        launch(a.arch, None, SHAPE, kernels[-1], out, a)

    return program(function)


def batch_of(function, *args):
    class Spy(Recorder):
        def replay(self, replay):
            self.batch = replay.batch

    function(*args)
    with recording(spy := Spy()):
        function(*args)
    return spy.batch


@pytest.fixture
def arrays(monkeypatch):
    monkeypatch.setattr("undertow.kernels.backends.cpu.runtime.threads.Pool.cores", lambda: 2)
    return CPU().zeros(SHAPE), CPU().array(np.random.default_rng(0).random(SHAPE))


def test_a_batch_prints_without_its_dead_launch(arrays):
    lines = str(batch_of(through_temporaries(double, from_the_north), *arrays)).splitlines()
    assert lines == ["t0 = double(a0)", "a1 = from_the_north(t0)"]


def test_the_verifier_refuses_an_operand_outside_its_slot(arrays):
    operation = batch_of(through_temporaries(double), *arrays).operations[0]
    slots = Slot(8), Slot(8)
    with pytest.raises(AssertionError, match="reaches outside a slot"):
        Batch([operation._replace(slots=slots)], slots)


def test_temporaries_share_memory_and_are_not_zeroed(arrays):
    batch = batch_of(through_temporaries(*[double] * 6), *arrays)
    commands = batch.command_list(may_overlap=True, is_timed=False)
    assert len(commands.commands) == 6
    assert commands.workspace.nbytes < 2.1 * 8 * np.prod(SHAPE)


# `halve_most` skips cells, so two of its results and one more shadow have to be zeroed as well.
@pytest.mark.parametrize(("middle", "zeroed"), [(double, 2), (from_the_north, 2), (halve_most, 5)])
def test_a_shadow_is_not_zeroed_if_an_adjoint_has_cleared_its_memory(arrays, middle, zeroed):
    function = through_temporaries(*[double, middle] * 3)

    def gradient(step):
        def J(a):
            step(out := a.arch.zeros(SHAPE), a)
            return (out * out).sum()

        return ad.grad(J)(arrays[1])

    gradient(function)
    with profile() as times:
        found = gradient(function)
    assert {row.name: row.calls for row in times.kernels}["zero"] == zeroed
    np.testing.assert_array_equal(found, gradient(function.__wrapped__))


@pytest.mark.parametrize(("middle", "commands"), [(double, 1), (from_the_north, 2)])
def test_launches_fuse_unless_one_reads_another_row(arrays, middle, commands):
    function, (out, a) = through_temporaries(double, middle, double), arrays
    fused = batch_of(function, *arrays).command_list(may_overlap=False, is_timed=False)
    assert len(fused.commands) == commands
    out[...] = 0.0
    function(out, a)
    rows = np.minimum(np.arange(256) + (middle is from_the_north), 255)
    np.testing.assert_array_equal(out, (8 if middle is double else 4) * a.to_numpy()[rows])


@pytest.mark.parametrize(("is_steady", "repeats"), [(True, 1), (False, 4)])
def test_merged_steps_compute_what_does_not_change_only_once(
    arrays, is_steady, repeats, monkeypatch
):
    @program
    def step(c, a):
        launch(a.arch, None, SHAPE, from_the_north, moved := a.arch.zeros(SHAPE), a)
        launch(a.arch, None, SHAPE, double, moved, moved)
        c += moved
        if not is_steady:
            a[...] = c

    monkeypatch.setattr("undertow.kernels.programs.ir.merging._RUNS_PER_OPERATION", 0)
    step(c := arrays[0], a := arrays[1])
    expected, source, merger = c.to_numpy(), a.to_numpy(), StepMerger()
    with profile() as times:
        for _ in range(4):
            merger.step(step, c, a)
            expected += 2 * source[np.minimum(np.arange(256) + 1, 255)]
            source = source if is_steady else expected
        merger.flush()
    calls = {row.name: row.calls for row in times.kernels}
    assert calls["from_the_north"] == calls["double"] == repeats
    np.testing.assert_array_equal(c, expected)


def test_a_profile_counts_the_launches_inside_a_program(arrays):
    (function := through_temporaries(double, double, from_the_north))(*arrays)
    with profile() as times:
        function(*arrays)
    assert {row.name: row.calls for row in times.kernels} == {"double": 2, "from_the_north": 1}
    assert f"double (test_ir.py:{double.py_func.__code__.co_firstlineno})" in str(times)


def share_on_threads(trials, with_threads, without, runs=3000):
    choices = []
    for _ in range(runs):
        choices.append(trials.uses_threads)
        trials.record(with_threads if trials.uses_threads else without)
    return np.mean(choices)


def test_threads_are_used_while_they_gain():
    trials = Trials(commands=30)
    assert share_on_threads(trials, 1e-4, 2e-4) > 0.98
    assert share_on_threads(trials, 2e-4, 1e-4) < 0.4
    assert share_on_threads(trials, 2e-4, 1e-4) < 0.01
    assert share_on_threads(Trials(commands=1), 1.0, 2.0) == 1  # a long launch needs no trial


def test_a_busy_moment_does_not_turn_the_threads_off_for_large_launches():
    trials = Trials(commands=10)
    share_on_threads(trials, 6e-4, 4e-4, runs=6)
    assert share_on_threads(trials, 2e-4, 4e-4) == 1
