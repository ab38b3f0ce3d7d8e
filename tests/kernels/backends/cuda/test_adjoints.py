"""Each way that the GPU makes an adjoint, against the CPU's."""

import math
import re

import numpy as np
import pytest
from architectures import assert_close

from undertow import ad
from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import CPU, KernelParameters, index, kernel, launch, program
from undertow.kernels.backends.cuda.codegen import emit, fission

RANDOM = np.random.default_rng(0)


def compare(cuda, k, work, shape, *inputs, static=True, tolerance=1e-12):
    """Gives the source of the adjoint."""

    def results(arch):
        loop = k(arch, None, work if static else None)

        def f(*args):
            loop(out := arch.zeros(shape, inputs[0].dtype, halo=3), *args, ndrange=work)
            return out

        out, pullback = ad.vjp(f, *inputs)
        source = ad.generated_source(loop, out, *inputs, mode=ad.Reverse, ndrange=work)
        return (out, *pullback(weights), ad.jvp(f, inputs, inputs)[1]), source

    weights = RANDOM.normal(size=shape)
    (found, source), (expected, _) = results(cuda), results(CPU())
    assert_close(found, expected, tolerance)
    return source


@kernel
def five_points(out, c, kappa):
    j, i = index()
    around = c[j, i - 1] + c[j, i + 1] + c[j - 1, i] + c[j + 1, i]
    out[j, i] = c[j, i] + kappa * (around - 4 * c[j, i])


@kernel
def upwind_transposed(out, c, kappa):
    j, i = index()
    if c[i, j] > 0:
        out[j, i] += kappa * c[i - 1, j] * c[i + 2, j]
    elif j > 1:
        out[j, i] = c[i, j - 2] / (2 + c[i, j + 1] ** 2)


@kernel
def far_away(out, c, kappa):
    j, i = index()
    out[j, i] = kappa * c[j + 20, i] * c[j + 21, i + 1]


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize("k", [five_points, upwind_transposed, far_away])
def test_a_cheap_stencil_is_gathered(cuda, k, static):
    work = KernelParameters(range(1, 18), range(1, 35))
    source = compare(cuda, k, work, (40, 40), RANDOM.normal(size=(40, 40)), 0.3, static=static)
    assert "atomic_add" not in source


@kernel
def costly(out, c):
    j, i = index()
    x = c[j, i - 1] * c[j, i + 1] + c[j - 1, i] * c[j + 1, i]
    for _ in (1, 2, 3, 4):
        x = math.tanh(x) + math.sin(x)
    out[j, i] = x


def test_a_costly_stencil_uses_atomics(cuda):
    work = KernelParameters(range(1, 39), range(1, 39))
    assert "atomic_add" in compare(cuda, costly, work, (40, 40), RANDOM.normal(size=(40, 40)))


@kernel
def broadcast(out, rows, columns, table, a):
    j, i = index()
    out[j, i] = a * rows[j] * columns[i] + table[1] * table[(i + j) % 3]


@pytest.mark.parametrize("static", [True, False])
def test_broadcast_gradients_are_summed_in_stages(cuda, static):
    rows, columns, table = (RANDOM.normal(size=n) for n in (300, 290, 3))
    compare(cuda, broadcast, (300, 290), (300, 290), rows, columns, table, 0.5, static=static)
    args = cuda.zeros((300, 290)), rows, columns, table, cuda.array(0.5)
    plan = broadcast(cuda).prepare(*args, ndrange=(300, 290)).plan
    (part,) = Derivative.of(plan, (True,) * 5).adjoint.executable.kernels
    copies = {array.name: replicas.copies for array, replicas in part.replicas.items()}
    assert copies.keys() == {"rows", "columns", "table", "a"} and min(copies.values()) > 8
    assert "_a[THREAD] = total" in part.source


def test_a_sum_has_the_same_bits_every_time(cuda):
    terms = cuda.array(RANDOM.normal(size=400_000))
    (total,) = {float(terms.sum()) for _ in range(3)}
    assert total == pytest.approx(math.fsum(terms.to_numpy()), rel=1e-12)


@kernel
def down_a_column(out, c, top):
    i = index()
    x = 1.0
    for k in range(top[i], c.shape[0]):
        x = math.sin(x) * c[k, i] + 0.5
    out[i] = x


@kernel
def until_small(out, c):
    i = index()
    x = c[i]
    while x > 1:
        x = 0.97 * x + 0.01 * math.sin(x)
    out[i] = x


def test_a_stack_is_sized_from_the_range_and_the_arrays(cuda, calls, monkeypatch):
    monkeypatch.setattr(emit, "_MAX_STACK_WORDS", 9 * 512)  # so threads take several items
    c, top = cuda.array(RANDOM.normal(size=(9, 2000))), cuda.array(RANDOM.integers(0, 10, 2000))

    def pullback(arch):
        def f(c):
            launch(arch, None, (2000,), down_a_column, out := arch.zeros(2000), c, top)
            return out

        return ad.vjp(f, c)[1]

    seed, on_cuda = cuda.array(np.ones(2000)), pullback(cuda)
    calls.clear()
    found = on_cuda(seed)
    assert not calls["download"]
    assert_close(found, pullback(CPU())(seed))


def test_a_stack_with_no_bound_grows(cuda):
    c = np.geomspace(0.5, 1e6, 300)
    compare(cuda, until_small, (300,), (300,), c)

    def gradients(arch):
        step = program(lambda out, c: launch(arch, None, (300,), until_small, out, c))

        def f(c):
            step(out := arch.zeros(300), c)
            return out.sum()

        return [ad.grad(f)(c * scale) for scale in (1, 1, 1e6)]

    assert_close(gradients(cuda), gradients(CPU()))


@kernel
def with_python_floats(out, c, a, b):
    i = index()
    x = c[i] * (a * b) + math.exp(-a) * c[i + 1] / b
    for _ in range(3):
        x = max(x * (a if x > 0 else b * b), c[i])
    out[i] = x if a < b else 0


def test_python_floats_in_a_float32_kernel(cuda):
    c = RANDOM.normal(size=501).astype(np.float32)
    source = compare(cuda, with_python_floats, (500,), (500,), c, 0.3, 0.7, tolerance=1e-5)
    over_the_range = [part for part in source.split("// ") if part.startswith("'adjoint")]
    assert over_the_range and not re.search(r"double(?!.*words\.at)", "".join(over_the_range))


@kernel
def switched_off(out, x, a, b):
    out[index()] = x[index()] * (a * b**0.3)


def test_a_zero_factor_silences_an_infinite_partial(cuda):
    compare(cuda, switched_off, (5,), (5,), np.ones(5, np.float32), 0.0, 0.0)


@kernel
def nested_loops(out, c):
    i = index()
    x = c[i]
    while x > 1:
        y = 0.5 + math.sin(x) ** 2
        while y < 1.4:
            y *= 1.5 + 0.01 * math.cos(x)
        x = 0.9 * x - 0.01 * y
    out[i] = x


def test_trip_counts_are_not_read_from_a_stack_that_overflowed(cuda):
    compare(cuda, nested_loops, (10,), (10,), np.geomspace(2, 1e8, 10), tolerance=1e-9)


@kernel
def entangled(out, c, *others):
    j, i = index()
    total = out[j, i]
    for a in (c, *others):
        around = a[j, i - 1] * a[j - 1, i] + a[j, i + 1] * a[j + 1, i]
        total = math.tanh(total * around / (2 + a[j, i] ** 2))
    out[j, i] = total


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize("k", [entangled, upwind_transposed])
def test_an_adjoint_that_is_short_of_registers_is_split(cuda, monkeypatch, k, static):
    monkeypatch.setattr(fission, "MAX_REGISTERS", 2)
    work = KernelParameters(range(1, 8), range(1, 9))
    c, other = RANDOM.normal(size=(2, 12, 12))
    source = compare(cuda, k, work, (12, 12), c, other if k is entangled else 0.3, static=static)
    assert source.count("__global__") > 2


@kernel
def two_results(total, product, c):
    j, i = index()
    total[j, i] = math.sin(c[j, i - 1]) + c[j, i + 1]
    product[j, i] = c[j - 1, i] * c[j + 1, i]


def test_a_kernel_with_separate_results_is_split_too(cuda, monkeypatch):
    monkeypatch.setattr(fission, "MAX_REGISTERS", 2)
    c, total, product = RANDOM.normal(size=(7, 9)), cuda.zeros((5, 7)), cuda.zeros((5, 7))
    inside = cuda.zeros((5, 7), halo=1)
    inside.with_halo()[...] = c
    launched = two_results(cuda, ndrange=(5, 7)).prepare(total, product, inside)
    launched.run()
    assert launched.plan.executable.source.count("__global__") == 2
    np.testing.assert_allclose(total, np.sin(c[1:-1, :-2]) + c[1:-1, 2:], rtol=1e-14)
    np.testing.assert_array_equal(product, c[:-2, 1:-1] * c[2:, 1:-1])
