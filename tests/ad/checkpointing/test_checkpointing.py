import tracemalloc

import numpy as np
import pytest
from architectures import cpu_only
from checkpoint_schedules import optimal_steps_binomial

from undertow import ad
from undertow.kernels import CPU, KernelError, KernelParameters, index, kernel, launch, profile
from undertow.kernels.programs.ir import queue

arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")


@pytest.mark.parametrize("snapshots", [None, 1, 2, 3, 4, 5])
def test_clock_on_the_host(snapshots):
    bodies = []

    def f(u, a):
        t = 0
        for n in ad.steps(3, snapshots):
            bodies.append(n)
            t += 1  # noqa: SIM113
            u *= a + t
        return u

    assert ad.value_and_grad(f, (0, 1))(1.0, 1.0) == (24, (24, 26))
    assert bodies == [0, 1, 2]


@kernel
def react(new, c, forcing, k):
    i = index()
    new[i] = c[i] + k * (c[i - 1] - 2 * c[i] + c[i + 1]) - 0.01 * c[i] ** 3 * forcing[i]


def untidy_loop(c, k, **limits):
    """Swapped buffers, temporaries, host data, an inactive field, an inner loop and a `break`."""
    random, forcing = np.random.default_rng(0), np.zeros(c.shape)
    new, drift, total = arch.zeros(c.shape), arch.zeros(c.shape), 0.0
    for n in ad.steps(40, **limits):
        forcing[:] = random.random(c.shape)
        drift += 0.01
        for _ in ad.steps(2, snapshots=1):
            launch(arch, None, KernelParameters(range(1, c.size - 1)), react, new, c, forcing, k)
            c, new = new, c
        if n % 7 == 3:
            c = c * arch.array(random.uniform(0.9, 1.1, c.shape)) + drift * ad.stop_gradient(c)
            total = total + (c**2).sum()
        if n == 32:
            break
    return total + (c * new).sum()


@pytest.mark.parametrize(
    "limits", [{"snapshots": n} for n in (1, 2, 3, 7, 39, 100)] + [{"memory": 9e3}, {"memory": 1e6}]
)
def test_gradients_are_bit_identical_however_much_is_stored(limits):
    args = np.linspace(1, 2, 20), 0.2
    value, (dc, dk) = ad.value_and_grad(untidy_loop, (0, 1))(*args)
    found, (found_dc, found_dk) = ad.value_and_grad(untidy_loop, (0, 1))(*args, **limits)
    assert (found, found_dk, found_dc.tolist()) == (value, dk, dc.tolist())


def diffuse(c, n, **limits):
    ones, scratch = arch.array(np.ones(c.shape)), arch.zeros(c.shape)
    inner = KernelParameters(range(1, c.size - 1))
    for _ in ad.steps(n, **limits):
        launch(arch, None, inner, react, scratch, c, ones, 0.1)
        c[1:-1] = 1.0 * scratch[1:-1]
    return c.sum()


def test_a_checkpointed_pullback_can_be_repeated():
    c = np.linspace(1, 2, 9)
    _, pullback = ad.vjp(lambda c: diffuse(c, 20, snapshots=3), c)
    for _ in range(2):
        np.testing.assert_array_equal(pullback(1.0)[0], ad.grad(diffuse)(c, 20))


@cpu_only
def test_the_schedule_is_binomial(monkeypatch):
    monkeypatch.setattr(queue, "merged", lambda *_: None)  # each launch is then its own entry
    with profile() as times:
        ad.grad(diffuse)(np.ones(9), 100, snapshots=5)
    runs = {row.name: row.calls for row in times.kernels}
    # The published count includes a run of each step just before its adjoint, which needs none
    # here. The first sweep keeps nothing for the adjoint, so its last 5 steps are run again.
    assert runs["react"] == optimal_steps_binomial(100, 5) - 100 + 5


def peak_in_states(f, *args, **limits):
    c = np.ones(100_000)
    ad.grad(f)(c, *args, **limits)
    tracemalloc.start()
    try:
        ad.grad(f)(c, *args, **limits)
        return tracemalloc.get_traced_memory()[1] / c.nbytes
    finally:
        tracemalloc.stop()


@cpu_only
def test_memory_follows_the_snapshots_and_not_the_steps():
    few, many = peak_in_states(diffuse, 40, snapshots=5), peak_in_states(diffuse, 200, snapshots=5)
    assert many < 1.2 * few
    assert peak_in_states(diffuse, 200, snapshots=25) - many < 20 + 1
    assert peak_in_states(diffuse, 200, memory=20 * 800_000) - few < (20 - 5) + 1


@cpu_only
def test_a_linear_launch_saves_nothing():
    def f(c, n):
        for _ in ad.steps(n):
            c *= 0.5
        return c.sum()

    assert peak_in_states(f, 100) < 5


def test_too_little_memory_is_refused():
    with pytest.raises(KernelError, match="too little"):
        ad.grad(diffuse)(np.ones(1000), 10, memory=100)


@pytest.mark.parametrize("args", [(-1,), (2.5,), (3, 0), (3, None, -1)])
def test_bad_limits(args):
    with pytest.raises(KernelError):
        ad.steps(*args)
