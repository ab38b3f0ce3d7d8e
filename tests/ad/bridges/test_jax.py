"""Derivatives across the bridges to JAX equal those of the same sums written in JAX."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rings import RATE, START, State, energy_with_source, run, score

from undertow import ad
from undertow.kernels import CPU, KernelError, program

pytestmark = pytest.mark.bridges


def assert_same(jax, found, expected):
    jax.tree.map(functools.partial(assert_allclose, rtol=1e-12, strict=True), found, expected)


def scanned(jax, g):
    def total(state):
        body = lambda sum_so_far, k: (sum_so_far + g(State(state.c, state.rate * k)), None)  # noqa: E731
        return jax.lax.scan(body, 0.0, np.linspace(0.5, 1, 12))[0]  # more calls than tapes are kept

    return jax.grad(total)


TRANSFORMS = {
    "plain": lambda jax, g: g,
    "jit": lambda jax, g: jax.jit(g),
    "grad": lambda jax, g: jax.value_and_grad(g),
    "jit of grad": lambda jax, g: jax.jit(jax.value_and_grad(g)),
    "grad of jit": lambda jax, g: jax.grad(jax.jit(g)),
    "two calls": lambda jax, g: jax.jit(jax.grad(lambda s: g(s) * g(State(s.c / 2, 0.2)))),
    "jacrev": lambda jax, g: jax.jacrev(lambda s: g(s) * s.c),
    "vmap": lambda jax, g: lambda s: jax.vmap(lambda r: jax.grad(g)(State(s.c, r)))(s.c / 20),
    "checkpoint": lambda jax, g: jax.grad(jax.checkpoint(g)),
    "scan": scanned,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_of_a_checkpointed_loop(jax, name, tapes):
    state, bridged = jax.device_put(State(START, RATE)), ad.to_jax(lambda s: run(np, s))
    found = TRANSFORMS[name](jax, lambda s: score(bridged(s)))(state)
    assert_same(jax, found, TRANSFORMS[name](jax, lambda s: score(run(jax.numpy, s)))(state))
    assert not tapes


def test_on_each_architecture_in_single_precision(jax, arch):
    bridged = ad.to_jax(lambda x, places: (arch.array(x)[places] ** 2).sum())
    gradient = jax.jit(jax.grad(bridged))(np.ones(3, np.float32), np.array([0, 0, 2]))
    assert gradient.dtype == np.float32 and gradient.tolist() == [4, 0, 2]


def test_a_gradient_runs_the_function_once(jax):
    seen = []

    def f(x, count):
        seen.append(float(count))  # which is allowed, because it is not differentiated
        return (x**3).sum()

    gradient = jax.grad(ad.to_jax(f, jax.ShapeDtypeStruct((), float)))
    for count, g in enumerate([gradient, jax.jit(gradient)]):
        assert_allclose(g(np.ones(200_000), jax.numpy.array(count + 0.5)), 3)
    assert seen == [0.5, 1.5]


def test_a_pullback_keeps_its_tape_until_it_is_dropped(jax, tapes):
    cube = ad.to_jax(lambda x: x**3)
    _, first = jax.vjp(cube, 1.0)
    _, second = jax.vjp(cube, 2.0)
    assert [float(p(1.0)[0]) for p in (first, second, first)] == [3, 12, 3] and len(tapes) == 2
    del first, second
    assert not tapes
    abandoned = jax.jit(lambda x: jax.vjp(cube, x)[0])
    assert [float(abandoned(float(x))) for x in range(20)][-1] == 19**3 and len(tapes) <= 8


def test_a_function_that_refuses_the_trial_values(jax):
    def f(x):
        if (x < 5).any():
            raise ValueError("too small")
        return 2 * x

    x = np.full(2, 7.0)
    with pytest.raises(KernelError, match=r"result_like.*too small"):
        jax.jit(ad.to_jax(f))(x)
    assert jax.jit(ad.to_jax(f, result_like=x))(x).tolist() == [14, 14]
    with pytest.raises(KernelError, match="JAX was told"):
        ad.to_jax(f, result_like=x[:1])(x)


def test_second_derivatives_are_refused(jax):
    with pytest.raises(ValueError, match="JVP"):
        jax.grad(jax.grad(ad.to_jax(lambda x: x**3)))(2.0)
    sine = ad.from_jax(jax.numpy.sin)
    with pytest.raises(KernelError, match="the rule `sin` has no second derivative"):
        ad.hvp(lambda x: sine(x).sum(), START, START)


@pytest.mark.parametrize("wrap", [lambda f: f, program], ids=["plain", "program"])
def test_a_function_in_a_time_step_gets_gradients(jax, arch, wrap):
    network = jax.jit(lambda w, c: jax.numpy.tanh(w["matrix"] @ c + w["bias"]))
    weights = {"matrix": np.random.default_rng(0).normal(0, 0.1, (6, 6)), "bias": START / 5}
    rule = ad.from_jax(network)
    energy = energy_with_source(rule, arch, wrap)

    def in_jax(w, c):
        return run(jax.numpy, State(c, 0.1), 4, functools.partial(network, w))["energy"]

    expected = jax.grad(in_jax, (0, 1))(weights, START)
    assert_same(jax, ad.grad(energy, (0, 1))(weights, START), expected)
    assert_same(jax, jax.jit(jax.grad(ad.to_jax(energy), (0, 1)))(weights, START), expected)
    assert ad.gradcheck(energy, weights, START).passed


def test_a_rule_keeps_double_precision_and_takes_integers(jax):
    rule = ad.from_jax(lambda x, places, k: (k * jax.numpy.sin(x[places]), x.argmax()))
    places = CPU().array([1, 1, 3])
    with jax.enable_x64(False):
        gradient = ad.grad(lambda x: rule(x, places, 2.0)[0].sum())(START)
        assert ad.gradcheck(lambda x: rule(x, places, 2.0)[0].sum(), START).passed
    assert_allclose(gradient, np.cos(START) * [0, 4, 0, 2, 0, 0], rtol=1e-15)
