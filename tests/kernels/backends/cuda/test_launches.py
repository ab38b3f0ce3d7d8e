"""Launch geometry and arithmetic on the GPU, against NumPy and the CPU."""

import itertools
import math
import operator

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import (
    CPU,
    Array,
    KernelParameters,
    atomic_add,
    index,
    kernel,
    launch,
    linear_index,
)
from undertow.kernels.backends import cache
from undertow.kernels.backends.cuda.codegen.shapes import launch_shape
from undertow.kernels.compiler.ir.values import FLOAT_FUNCTIONS
from undertow.kernels.core.layout import layout_of


@kernel
def number(out):
    out[index()] += 1 + linear_index()


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize(
    ("size", "workgroup"),
    [
        ((1000,), 256),
        ((5, 37), (4, 8)),
        ((3, 5, 7), None),
        ((2, 3, 4, 5), (2, 2, 2, 2)),
        ((70, 70), (64, 64)),  # more than a block holds
        ((70_000, 2), (1, 2)),  # more blocks than a grid holds along y
        ((70_000, 1, 1), (1, 1, 1)),
    ],
)
def test_each_item_runs_once(cuda, size, workgroup, static):
    out, work = cuda.zeros(size, np.int64, halo=1), KernelParameters(size, (-1,) * len(size))
    number(cuda, workgroup, work if static else None)(out, ndrange=work)
    expected = 1 + np.arange(math.prod(size)).reshape(size)
    np.testing.assert_array_equal(out.to_numpy(halo=True), np.pad(expected, (0, 2)))


def test_blocks_run_along_the_last_axis():
    assert launch_shape((4096, 4096)).block == (256, 1, 1)
    assert launch_shape((100, 100, 20)).block == (32, 8, 1)
    assert launch_shape((100, 100), (4, 32)) == ((4, 25, 1), (32, 4, 1))


@kernel
def mark(out):
    out[index()] = 1 + linear_index()


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize("shape", [(2**31 + 10,), (2**16 + 1, 2**15)])
def test_arrays_past_two_to_the_31_elements(cuda, shape, static):
    layout = layout_of(np.dtype(np.int8), shape, (0,) * len(shape))
    huge = Array.allocate(cuda, layout, zeroed=False)
    work = KernelParameters(*(range(n - 3, n) for n in shape))
    mark(cuda, None, work if static else None)(huge, ndrange=work)
    corner = huge[(slice(-3, None),) * len(shape)].to_numpy()
    assert corner.ravel().tolist() == list(range(1, corner.size + 1))


@kernel
def smooth(new, c):
    j, i = index()
    new[j, i] = c[j, i - 1] * c[j + 1, i]


def test_a_new_size_compiles_nothing(cuda):
    def gradient(n):
        def f(c):
            smooth(cuda)(new := cuda.zeros((n, n + 1)), c, ndrange=new.shape)
            return new.sum()

        return ad.grad(f)(cuda.array(np.ones((n, n + 1)), halo=1))

    gradient(5)
    before = cache.statistics.total()
    assert gradient(70).to_numpy(halo=True).sum() == 2 * (69 * 71 + 70 * 70) / 2
    assert cache.statistics.total() == before


def test_the_disk_cache_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERTOW_CACHE", str(tmp_path))
    built = []

    def load(toolchain):
        return cache.load_binary("source", toolchain, lambda s: built.append(s) or b"binary")

    assert [load("a"), load("a")] == [b"binary"] * 2 and len(built) == 1
    (entry,) = (tmp_path / "kernels").glob("*.bin")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert [load("a"), load("b")] == [b"binary"] * 2 and len(built) == 3


@kernel
def tabulate(out, functions, a, b):
    i = index()
    for n, f in enumerate(functions):
        out[n, i] = f(a[i], b[i])


def table(arch, functions, values, dtype):
    a, b = np.array([*itertools.product(values, repeat=2)], dtype).T.copy()
    out = arch.zeros((len(functions), a.size), dtype)
    tabulate(arch)(out, functions, a, b, ndrange=a.size)
    return out.to_numpy()


def on_floats(name):
    f = FLOAT_FUNCTIONS[name]
    return f if getattr(f, "nin", 1) == 2 else lambda a, b: f(a)


EXACT = (
    *(operator.add, operator.sub, operator.mul, operator.truediv),
    *(lambda a, b: a // b, lambda a, b: a % b, lambda a, b: abs(a), min, max),
    *(lambda a, b: a * b - 0.3, lambda a, b: math.inf if a < b else math.nan),
)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_floats_behave_as_on_the_cpu(cuda, dtype):
    values = [0.0, -0.0, 0.1, -0.7, 1, 3, -2.5, np.finfo(dtype).tiny / 4, np.inf, -np.inf, np.nan]
    found, expected = (table(arch, EXACT, values, dtype) for arch in (cuda, CPU()))
    np.testing.assert_array_equal(found, expected)
    functions = (*map(on_floats, FLOAT_FUNCTIONS), lambda a, b: a**b)
    found, expected = (table(arch, functions, values, dtype) for arch in (cuda, CPU()))
    limits = np.finfo(dtype)
    np.testing.assert_allclose(found, expected, rtol=8 * limits.eps, atol=limits.tiny)


def count_down(a, b):
    trips = 0
    for _ in range(a, b, -(2**62)):
        trips += 1
    return trips


def test_integers_behave_as_on_the_cpu(cuda):
    functions = (
        *(operator.add, operator.sub, operator.mul, lambda a, b: a ^ ~b, count_down),
        *(lambda a, b: a // b if b else 0, lambda a, b: a % b if b else 0, lambda a, b: abs(a)),
        *(lambda a, b: a ** (b & 7), lambda a, b: a << (b & 63), lambda a, b: a >> (b & 63)),
    )
    values = [0, 1, -1, 7, -3, 2**40 + 1, 2**62 - 1, -(2**62)]
    found, expected = (table(arch, functions, values, np.int64) for arch in (cuda, CPU()))
    np.testing.assert_array_equal(found, expected)


@kernel
def count(bins, total, places):
    atomic_add(bins, places[index()], 1)
    atomic_add(total, (), 3)


@pytest.mark.parametrize("cells", [5, 3001])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "float32", "float64"])
def test_no_addition_is_lost(cuda, dtype, cells):
    places = np.random.default_rng(0).integers(0, cells, 20_000)
    bins, total = cuda.zeros(2 * cells, dtype), cuda.zeros((), dtype)
    launch(cuda, None, places.shape, count, bins[::2], total, cuda.array(places))
    np.testing.assert_array_equal(bins[::2], np.bincount(places, minlength=cells).astype(dtype))
    assert total.item() == np.array(60_000).astype(dtype) and not bins[1::2].any()
