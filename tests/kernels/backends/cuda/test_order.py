"""A GPU runs threads in any order: what repeats all the same, and what need not."""

import itertools

import numpy as np
import pytest
from architectures import assert_close

from undertow import ad
from undertow.kernels import CPU, KernelError

RANDOM = np.random.default_rng(0)
PLACES, START = RANDOM.integers(0, 3, 90), RANDOM.normal(size=90)


def binned(x):
    """Each cell gets the mean of its bin, by atomic additions."""
    bins, places = x.arch.zeros(3, x.dtype), x.arch.array(PLACES)
    np.add.at(bins, places, x)
    return bins[places] / x.arch.array(np.bincount(PLACES)[PLACES].astype(x.dtype))


def mix(x):
    x += binned(x)


def halve(x):
    x *= 0.5


def anomaly_sums(x):
    return binned(x - binned(x))


def symmetric(forward):
    return ad.custom_rule(forward, lambda args, out, dout: (forward(dout),))


def with_a_custom_rule(x):
    return np.sin(x + symmetric(binned)(x))


def with_a_linear_rule(x):
    ad.linear_rule(mix, mix)(x)
    return np.sin(x)


def before_a_rule(x):
    mix(x)
    ad.linear_rule(halve, halve)(x)
    return np.sin(x)


def with_terms_that_cancel(x):
    return np.sin(x + symmetric(anomaly_sums)(x))


def gradient(arch, step, dtype=float, steps=6):
    def f(x):
        for _ in ad.steps(steps, snapshots=1):
            x = step(x)
        return (x * x).sum()

    return ad.grad(f)(arch.array(START.astype(dtype)))


@pytest.mark.parametrize(
    "step", [with_a_custom_rule, with_a_linear_rule, before_a_rule, with_terms_that_cancel]
)
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [("float64", 1e-12), pytest.param("float32", 1e-4, marks=pytest.mark.validation)],
)
def test_a_rule_is_replayed_despite_atomics(cuda, step, dtype, tolerance):
    assert_close(gradient(cuda, step, dtype), gradient(CPU(), step, dtype), tolerance)


def test_hidden_state_is_found_among_atomics(cuda):
    calls = itertools.count()
    drifting = ad.custom_rule(lambda x: binned(x) + 1e-6 * next(calls), lambda *_: (None,))
    with pytest.raises(KernelError, match="another result when it was replayed"):
        gradient(cuda, lambda x: np.sin(x + binned(x) + drifting(x)))


def test_the_test_of_linearity_allows_for_atomics(cuda):
    def remove_means(x, y):
        y += binned(x - binned(x)) - y

    def f(x):
        ad.linear_rule(remove_means, lambda x, y: None)(x, y := x.copy())
        return (x + 0 * y).sum()

    assert (ad.grad(f)(cuda.array(START)).to_numpy() == 1).all()


@pytest.mark.parametrize(
    "reduce",
    [
        lambda x: x.sum(0),
        lambda x: x.mean(1),
        lambda x: x.cumsum(1),
        lambda x: x @ x.T,
        lambda x: x[:, 0] @ x,
    ],
)
def test_reductions_have_the_same_bits_in_any_order(cuda, reduce):
    values = np.random.default_rng(1).normal(size=(40, 300))
    first, *others = (reduce(cuda.array(values)).to_numpy() for _ in range(3))
    assert all(other.tobytes() == first.tobytes() for other in others)
    assert_close(first, reduce(values))
