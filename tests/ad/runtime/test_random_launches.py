"""Random time loops of many launches, with aliasing, halos and rules. `make fuzz` runs many more.

NumPy with a complex step gives the right answer. Every way of running a loop must give the same
bits: plain or as a program, with the passes on or off, on any threads, and in any memory.
"""

import os
import random

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelParameters, atomic_add, index, kernel, launch, program
from undertow.kernels.backends.cpu.runtime import command_list, fusion
from undertow.kernels.extend import StepMerger, borrow
from undertow.kernels.programs.ir import batch, merging

TRIALS, SEED = int(os.environ.get("FUZZ_LOOPS", 12)), int(os.environ.get("FUZZ_SEED", 0))
SHAPE, HALO, ARRAYS = (2, 9, 9), (0, 1, 1), 3
INSIDE = np.s_[:, 1:-1, 1:-1]


@kernel
def blend(out, a, b, s):
    out[index()] = np.sin(a[index()] * s) + 0.5 * b[index()]


@kernel
def smooth(out, a, s):
    k, j, i = index()
    out[k, j, i] = s * (a[k, j - 1, i] * a[k, j + 1, i] - a[k, j, i + 1])


@kernel
def along_x(out, a, s):
    k, j, i = index()
    out[k, j, i] += s * np.sin(a[k, j, i - 1] - a[k, j, i + 1])


@kernel
def sweep(a, s):
    j, i = index()
    for k in range(1, a.shape[0]):
        a[k, j, i] = np.cos(a[k, j, i] + s * a[k - 1, j, i])


@kernel
def wrap_x(a):
    k, j, i = index()
    a[k, j, i - 1], a[k, j, 9 + i] = a[k, j, 8 + i], a[k, j, i]


@kernel
def wrap_y(a):
    k, j, i = index()
    a[k, j - 1, i], a[k, 9 + j, i] = a[k, 8 + j, i], a[k, j, i]


@kernel
def add_up(total, a):
    atomic_add(total, (), 0.01 * a[index()])


def _roll(a, by):
    a[...] = np.roll(a.to_numpy(), by, axis=1)


roll = ad.linear_rule(_roll, lambda a, by: _roll(a, -by))
sine = ad.custom_rule(
    np.sin,
    lambda args, out, dout: (dout * np.cos(args[0]),),
    lambda args, out, dargs: dargs[0] * np.cos(args[0]),
)


def window(padded, dj, di, is_transposed=False):
    """A view with the shape of the interior, which may reach into the halo."""
    view = padded[:, 1 + dj : 10 + dj, 1 + di : 10 + di]
    return view.transpose(0, 2, 1) if is_transposed else view


def draw_step(rng):
    """Each operation has a name, two different arrays, and the windows on them that it may use."""
    names = ["blend", "in place", "smooth", "along x", "sweep", "wrap x", "wrap y", "new"] * 2
    names += ["blend"] * 8 + ["whole", "whole in place"] * 5 + ["steady"] * 4
    names += ["add up", *rng.choice([[], ["roll", "sine"]])]

    def place():
        shifts = rng.choice([(0, 0), (rng.randint(-1, 1), rng.randint(-1, 1))])
        return *shifts, rng.random() < 0.05

    return [
        (rng.choice(names), *rng.sample(range(ARRAYS + 1), 2), place(), place())
        for _ in range(rng.randint(4, 12))
    ]


def step_with_launches(operations, arrays, total, s):
    arch = total.arch
    arrays = [*arrays, arch.zeros(SHAPE, halo=HALO)]
    for name, m, n, here, there in operations:
        a, b = arrays[m], arrays[n]
        x, y = window(a.with_halo(), *here), window(b.with_halo(), *there)
        match name:
            case "blend":
                launch(arch, None, SHAPE, blend, x, y, b, s)
            case "in place":
                launch(arch, None, SHAPE, blend, a, a, b, s)
            case "whole" | "whole in place":
                a, b = a.with_halo(), b.with_halo()
                launch(arch, None, a.shape, blend, a, b if name == "whole" else a, b, s)
            case "smooth":
                launch(arch, None, SHAPE, smooth, a, b, s)
            case "along x":
                launch(arch, None, SHAPE, along_x, a, b, s)
            case "sweep":
                launch(arch, None, SHAPE[1:], sweep, a, s)
            case "wrap x":
                launch(arch, None, KernelParameters(range(2), range(-1, 10), range(1)), wrap_x, a)
            case "wrap y":
                launch(arch, None, KernelParameters(range(2), range(1), range(-1, 10)), wrap_y, a)
            case "new":
                arrays[ARRAYS] = arch.zeros(SHAPE, halo=HALO)
            case "steady":
                arrays[ARRAYS] = arch.zeros(SHAPE, halo=HALO)
                launch(arch, None, SHAPE, smooth, arrays[ARRAYS], b, 0.4)
                launch(arch, None, SHAPE, along_x, arrays[m % ARRAYS], arrays[ARRAYS], s)
            case "add up":
                launch(arch, None, SHAPE, add_up, total, a)
            case "roll":
                roll(a, 1)
            case "sine":
                a[...] = sine(b)


def step_with_numpy(operations, arrays, total, s):
    arrays = [*arrays, np.zeros_like(arrays[0])]
    for name, m, n, here, there in operations:
        a, b = arrays[m], arrays[n]
        match name:
            case "blend":
                window(a, *here)[...] = np.sin(window(b, *there) * s) + 0.5 * b[INSIDE]
            case "in place":
                a[INSIDE] = np.sin(a[INSIDE] * s) + 0.5 * b[INSIDE]
            case "whole" | "whole in place":
                a[...] = np.sin((b if name == "whole" else a) * s) + 0.5 * b
            case "smooth":
                a[INSIDE] = s * (window(b, -1, 0) * window(b, 1, 0) - window(b, 0, 1))
            case "along x":
                a[INSIDE] += s * np.sin(window(b, 0, -1) - window(b, 0, 1))
            case "sweep":
                a[INSIDE][1] = np.cos(a[INSIDE][1] + s * a[INSIDE][0])
            case "wrap x":
                a[:, :, 0], a[:, :, -1] = a[:, :, -2], a[:, :, 1]
            case "wrap y":
                a[:, 0], a[:, -1] = a[:, -2], a[:, 1]
            case "new":
                arrays[ARRAYS] = np.zeros_like(a)
            case "steady":
                new = arrays[ARRAYS] = np.zeros_like(a)
                new[INSIDE] = 0.4 * (window(b, -1, 0) * window(b, 1, 0) - window(b, 0, 1))
                arrays[m % ARRAYS][INSIDE] += s * np.sin(window(new, 0, -1) - window(new, 0, 1))
            case "add up":
                total += 0.01 * a[INSIDE].sum()
            case "roll":
                a[INSIDE] = np.roll(a[INSIDE], 1, axis=1)
            case "sine":
                a[INSIDE] = np.sin(b[INSIDE])


def run_loop(step, loop, arrays, total, turns):
    merger = StepMerger()  # as in a `Simulation`; the sum below has to run what it holds back
    for n in loop:
        merger.step(step, arrays, total, 0.3 + 0.01 * (n % 3))
        arrays = arrays[turns:] + arrays[:turns]
    return total + sum((n + 1) * (array * array).sum() for n, array in enumerate(arrays))


@pytest.fixture
def fused(monkeypatch):
    """Merge and fuse at once, even on tiny arrays, and count the commands that fusion saves."""
    saved = []

    def counting(commands):
        saved.append(len(commands) - len(result := fusion.fuse(commands)))
        return result

    monkeypatch.setattr(merging, "_RUNS_PER_OPERATION", 0)
    for name in ("_BYTES_PER_BAND", "_OPERATIONS_PER_THREAD", "_THINNEST_BAND"):
        monkeypatch.setattr(fusion, name, 1)
    monkeypatch.setattr(command_list, "fuse", counting)
    yield saved
    forget_batches()


def forget_batches():
    batch._interned.cache_clear()
    merging._sequences.clear()


def try_a_loop(seed, monkeypatch):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    operations, count, turns = draw_step(rng), rng.choice([2, 7, 21]), rng.randrange(ARRAYS)
    start, direction = 0.4 * numbers.standard_normal((2, ARRAYS, *SHAPE))
    is_active = [True, *(rng.random() < 0.7 for _ in range(ARRAYS - 1))]
    direction *= np.reshape(is_active, (-1, 1, 1, 1))

    padded = [*np.pad(start + 1e-30j * direction, [(0, 0), *((h, h) for h in HALO)])]
    total = np.zeros((), complex)
    for n in range(count):
        step_with_numpy(operations, padded, total, 0.3 + 0.01 * (n % 3))
        padded = padded[turns:] + padded[:turns]
    right = total + sum((n + 1) * (a[INSIDE] ** 2).sum() for n, a in enumerate(padded))

    def objective(threads, wrap, limits):
        arch, step = CPU(threads), wrap(lambda *args: step_with_launches(operations, *args))

        def J(fields):
            pairs = zip(fields, is_active, strict=True)
            arrays = [arch.array(f if on else ad.stop_gradient(f), halo=HALO) for f, on in pairs]
            return run_loop(step, ad.steps(count, **limits), arrays, arch.zeros(()), turns)

        return J

    results = []
    for passes, threads, wrap, limits in (
        (False, 1, lambda f: f, {}),
        (False, 1, program, {"snapshots": 2}),
        (True, 1, program, {}),
        (True, 2, program, {"memory": 1e6}),
        (True, 2, lambda f: f, {"snapshots": rng.randint(1, 4)}),
        (True, 1, lambda f: f, {"memory": rng.choice([2e5, 1e7])}),
    ):
        forget_batches()
        monkeypatch.setenv("UNDERTOW_NO_PASSES", "" if passes else "1")
        J = objective(threads, wrap, limits)
        value, gradient = ad.value_and_grad(J)([*start])
        results.append([value, float(J([*start])), *np.ravel(gradient)])
        np.testing.assert_array_equal(results[-1], results[0], f"seed {seed}, run {len(results)}")
    slopes = (
        np.vdot(gradient, direction),
        ad.jvp(objective(2, program, {}), [[*start]], [[*direction]])[1],
    )
    scale = np.vdot(np.abs(gradient), np.abs(direction))
    assert value == pytest.approx(right.real, rel=1e-10), seed
    assert slopes == pytest.approx([right.imag / 1e-30] * 2, abs=1e-10 * scale), seed


def test_every_way_of_running_a_loop_gives_the_right_bits(fused, monkeypatch):
    for trial in range(TRIALS):
        try_a_loop(1_000_000 * SEED + trial, monkeypatch)
    assert sum(fused) > TRIALS


def test_a_value_is_saved_before_its_array_is_overwritten_whole(fused):
    def J(x):
        for _ in ad.steps(4):
            x *= 0.7
            x[...] = np.tanh(x)
        return x.sum()

    x = stepped = np.linspace(0.1, 1, 4)
    for _ in range(4):
        stepped = np.tanh(0.7 * (stepped + 1e-30j * (stepped is x)))
    np.testing.assert_allclose(ad.grad(J)(x), stepped.imag / 1e-30, rtol=1e-14)


def test_numpy_arrays_that_overlap_are_not_fused(fused):
    def run(wrap):
        memory, other = np.arange(180.0).reshape(2, 10, 9), CPU().zeros(SHAPE)
        above, below = memory[:, :-1], borrow(memory[:, 1:])

        @wrap
        def step(above):
            launch(CPU(), None, SHAPE, blend, above, above, other, 1.0)
            launch(CPU(), None, SHAPE, blend, other, below, below, 1.0)

        for _ in range(3):
            step(above)
        return other.to_numpy()

    np.testing.assert_array_equal(run(program), run(lambda f: f))


def test_a_result_is_not_reused_after_a_write_to_an_overlapping_numpy_array():
    def run(wrap):
        memory, total = np.arange(180.0).reshape(2, 10, 9), CPU().zeros(SHAPE)
        above, below = memory[:, :-1], borrow(memory[:, 1:])

        @wrap
        def step(above, factor):
            for _ in range(2):
                launch(CPU(), None, SHAPE, blend, new := CPU().zeros(SHAPE), below, below, 1.0)
                launch(CPU(), None, SHAPE, blend, total, new, total, 1.0)
                above[...] = factor * above

        for factor in (1.0, 0.5, 0.5):  # the recorded call changes nothing, so it can be replayed
            step(above, factor)
        return total.to_numpy()

    np.testing.assert_array_equal(run(program), run(lambda f: f))
