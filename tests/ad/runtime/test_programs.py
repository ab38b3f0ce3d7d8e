"""Derivatives through a program equal those through its plain function, to the bit."""

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelError, KernelParameters, index, kernel, launch, program

arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")
N = 8
START = np.linspace(0.5, 1.5, N)
MASK = np.arange(N) % 3 * 0.5
INNER = KernelParameters(range(1, N - 1))


@kernel
def react(new, c, rate):
    i = index()
    new[i] = c[i] + rate * (c[i - 1] * c[i + 1] - c[i] ** 2)


@kernel
def running_product(c):
    j = index()
    for k in range(1, c.shape[0]):
        c[k, j] *= c[k - 1, j]


def swapped(new, c, rate, time):
    new[:] = c
    launch(arch, None, INNER, react, new, c, rate * time)


def in_place(new, c, rate, time):
    for _ in range(3):
        launch(arch, None, INNER, react, new, c, rate)
        c[1:-1] = new[1:-1]


def ping_pong(new, c, rate, time):
    spare = arch.zeros(N)
    for target, source in [(new, c), (c, new), (spare, c), (c, spare), (spare, c), (new, spare)]:
        swapped(target, source, rate, time)


def temporaries(new, c, rate, time):
    scratch = c * c
    scratch *= c
    launch(arch, None, 2, running_product, scratch.reshape(-1, 2))
    new[:] = c + rate * np.sin(scratch) * MASK / c.sum()


cube = ad.custom_rule(
    lambda x: x**3,
    lambda args, out, dout: (3 * args[0] ** 2 * dout,),
    lambda args, out, dargs: 3 * args[0] ** 2 * dargs[0],
)


def _roll(by):
    def roll(x):
        x[:] = np.roll(x.to_numpy(), by)

    return roll


roll = ad.linear_rule(_roll(1), _roll(-1))


def with_rules(new, c, rate, time):
    cubed = cube(c * rate)
    new[:] = c + cubed * ad.stop_gradient(c)
    roll(new)


def run(step, c, rate, snapshots):
    new = arch.zeros(N)
    for n in ad.steps(7, snapshots):
        step(new, c, rate, 0.1 * n)
        c, new = new, c
    return (c**2).sum()


@pytest.mark.parametrize("snapshots", [None, 2])
@pytest.mark.parametrize("step", [swapped, in_place, ping_pong, temporaries, with_rules])
def test_the_same_gradient(step, snapshots):
    recorded = program(step)
    for argnums in [(1, 2), (2,), (1,), (1, 2)]:
        gradient = ad.value_and_grad(run, argnums)
        expected, found = (gradient(f, arch.array(START), 0.1, snapshots) for f in (step, recorded))
        assert found[0] == expected[0]
        np.testing.assert_array_equal(np.hstack(found[1]), np.hstack(expected[1]))


@pytest.mark.parametrize("step", [swapped, in_place, ping_pong, temporaries])
def test_against_differences_and_forward_mode(step):
    recorded = program(step)
    assert ad.gradcheck(lambda c, rate: run(recorded, c, rate, 3), arch.array(START), 0.1).passed


def test_a_pullback_outlives_later_replays():
    recorded = program(swapped)
    _, pullback = ad.vjp(lambda c: run(recorded, c, 0.1, None), START)
    expected = ad.grad(lambda c: run(swapped, c, 0.1, None))(START)
    for _ in range(2):
        run(recorded, arch.array(2 * START), 0.01, None)
        np.testing.assert_array_equal(pullback(1.0)[0], expected)


def test_a_captured_array_differentiates_and_an_original_is_refused():
    def f(c):
        total = arch.zeros(())

        @program
        def add(weight):
            total[...] += weight * (c**2).sum()

        for n in range(4):
            add(float(n))
        return total

    np.testing.assert_allclose(ad.grad(f)(START), 12 * START, rtol=1e-14)
    original = arch.array(START)
    product = program(lambda c: (c * original).sum())
    product(arch.array(START))
    with pytest.raises(KernelError, match="original"):
        ad.grad(product)(original)


def test_a_nan_is_found_in_a_replay():
    root = program(lambda c: np.sqrt(c))
    root(arch.array(START))
    with ad.debug_nans(), pytest.raises(KernelError, match="NaN first appears"):
        root(arch.array(-START))
