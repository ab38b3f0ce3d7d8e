"""Random time loops of NumPy statements, whose steps the tape merges. `make fuzz` runs many more.

They rebind, overwrite and update arrays in every order, which tries the planning of residuals.
"""

import os
import random

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU
from undertow.kernels.programs.ir import merging

TRIALS, SEED = 5 * int(os.environ.get("FUZZ_LOOPS", 12)), int(os.environ.get("FUZZ_SEED", 0))
STATEMENTS = """
{a} *= 0.9
{a} *= s
{a} += 0.1 * {b}
{a} *= np.cos({b})
{a} = np.sin({a} + {b})
{a} = {b}.copy()
{a}, {b} = {b}, {a}
{a}[...] = np.tanh({a})
{a}[...] = {b}
np.sin({b}, out={a})
np.sin({a}, out={a})
np.multiply({b}, np.cos({b}), out={a})
{a}[:3] = np.sin({b}[3:]); {a}[3:] = s * {b}[:3]
{a}[:3] = np.sin({b}[3:]); {b} *= np.cos({a}); {a}[3:] = 0.5
{a}[1:] = np.sin({a}[:-1])
{a}[...] = 0.3
{a}[2] = 0.1 * n
{a} = zeros(6); {a}[1:4] += {b}[:3]
s = np.cos(s + 0.1 * ({a} * {b}).sum())
if n % 3 == 1: {a}[...] = np.linspace(0, 0.1 * n, 6)
if n % 5 == 2: {a} += 0.2 * constant({b})
if n > 5: {a} *= np.cos({b})
""".strip().splitlines()
LOOP = """
def J(x, s, loop, zeros, constant):
    x, y, z = x * 1.0, zeros(6), zeros(6) + 0.4
    for n in loop:
        {}
    return (x * x + np.sin(y) + z * x).sum() + s
"""


@pytest.mark.parametrize("half", range(2))
def test_merged_steps_give_the_gradient_of_a_complex_step(monkeypatch, half):
    x, direction = np.linspace(0.2, 1, 6), np.array([1.0, -2, 3, 0.5, -1, 2])
    ill_conditioned = 0
    for seed in range(SEED * TRIALS + half, (SEED + 1) * TRIALS, 2):
        rng, names = random.Random(seed), {"np": np}
        pairs = (rng.sample("xyz", 2) for _ in range(rng.randint(2, 6)))
        lines = [rng.choice(STATEMENTS).format(a=a, b=b) for a, b in pairs]
        exec(source := LOOP.format("\n        ".join(lines)), names)
        J, count = names["J"], rng.choice([4, 9, 21, 21, 70])
        right, again = (
            J(x + h * direction, 0.8 + h, range(count), lambda n: np.zeros(n, complex), np.real)
            for h in (1e-30j, 1e-100j)
        )
        results = []
        for delay, limits in ((np.inf, {}), (0, {}), (0, {"snapshots": 2}), (0, {"memory": 1e6})):
            monkeypatch.setattr(merging, "_RUNS_PER_OPERATION", delay)
            monkeypatch.setattr(merging, "_sequences", {})

            def f(x, s, J=J, count=count, limits=limits):
                return J(x, s, ad.steps(count, **limits), CPU().zeros, ad.stop_gradient)

            value, (dx, ds) = ad.value_and_grad(f, (0, 1))(x, 0.8)
            results.append([value, ds, *dx])
            assert results[-1] == results[0], source
        assert value == pytest.approx(right.real, rel=1e-11), source
        scale = np.abs(dx).sum() + abs(ds)
        if abs(right.imag / 1e-30 - again.imag / 1e-100) > 1e-10 * scale:
            ill_conditioned += 1  # round-off grows so much that the reference disagrees with itself
            continue
        assert dx @ direction + ds == pytest.approx(right.imag / 1e-30, abs=1e-10 * scale), source
    assert ill_conditioned <= TRIALS // 500
