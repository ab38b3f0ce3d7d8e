"""Every operation at every vector width, the object code for other machines, and the workers."""

import itertools
import math
import os
import subprocess
import sys
from functools import partial

import llvmlite.binding as llvm
import numpy as np
import pytest
import scipy.special

from undertow import ad
from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import CPU, KernelParameters, atomic_add, index, kernel, launch
from undertow.kernels.backends.cpu.codegen.loops import widths
from undertow.kernels.backends.cpu.runtime import machine_code
from undertow.kernels.backends.cpu.runtime.workers import Workers
from undertow.kernels.runtime import dispatch

FLOATS = [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 7.0, 1e-30, -1e30, math.inf, -math.inf, math.nan, 3.5]
INTEGERS = [1, -1, 2, -3, 7, 63, -(2**63), 2**63 - 1, 12345]
EXACT = "add subtract multiply divide floor_divide mod fmod copysign less less_equal not_equal"
EXACT += " sqrt floor ceil trunc rint absolute negative sign"
FOR_INTEGERS = "add subtract multiply floor_divide mod bitwise_and bitwise_xor invert absolute"


@pytest.fixture(autouse=True)
def always_vectorise(monkeypatch):
    monkeypatch.setattr(widths, "_COST_OF_SCATTERING", 0)
    monkeypatch.setattr(dispatch, "_traces", {})
    monkeypatch.setattr(dispatch, "_fast_paths", {})


@kernel
def apply_each(out, functions, a, b):
    i = index()
    for n, (function, arity) in enumerate(functions):
        out[n, i] = function(a[i], b[i]) if arity == "two" else function(a[i])


def compare(names, numbers, dtype, static):
    a, b = np.array([*itertools.product(numbers, repeat=2)], dtype).T.copy()
    functions = [getattr(np, name) for name in names.split()]
    out = np.zeros((len(functions), a.size), dtype)
    described = tuple((f, "two" if f.nin == 2 else "one") for f in functions)
    apply_each(CPU(), None, a.size if static else None)(out, described, a, b, ndrange=a.size)
    with np.errstate(all="ignore"):
        return out, np.array([f(*(a, b)[: f.nin]) for f in functions], dtype), functions


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_float_operations_give_the_bits_of_numpy(dtype, static):
    for found, expected, function in zip(*compare(EXACT, FLOATS, dtype, static), strict=True):
        np.testing.assert_array_equal(found, expected, err_msg=function.__name__)
        is_zero = (expected == 0) & (function is not np.sign)
        assert (np.signbit(found) == np.signbit(expected))[is_zero].all(), function


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_library_functions(dtype):
    names = "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh"
    names += " tanh arcsinh arccosh arctanh cbrt hypot power"
    found, expected, _ = compare(names, FLOATS, dtype, True)
    np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("static", [True, False])
def test_integer_operations_wrap_as_numpy_does(static):
    np.testing.assert_array_equal(*compare(FOR_INTEGERS, INTEGERS, np.int64, static)[:2])
    np.testing.assert_array_equal(*compare("power left_shift", range(12), np.int64, static)[:2])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_narrow_cells_are_widened_and_narrowed(dtype):
    @kernel
    def widen_and_narrow(wide, narrow, a):
        i = index()
        wide[i] = a[i]
        if i % 3:
            narrow[i] = a[i] + 130

    a = np.arange(-150, 150, 7).astype(dtype)
    wide, narrow = np.zeros(a.size, int), np.ones_like(a)
    widen_and_narrow(CPU(), None, a.size)(wide, narrow, a)
    np.testing.assert_array_equal(wide, a)
    changed = np.arange(a.size) % 3 > 0
    np.testing.assert_array_equal(narrow, np.where(changed, a.astype(int) + 130, 1).astype(dtype))


def test_gamma_functions_and_their_derivatives():
    @kernel
    def gammas(out, x):
        out[0, index()], out[1, index()] = math.gamma(x[index()]), math.lgamma(x[index()])

    def f(x):
        gammas(CPU())(out := CPU().zeros((2, x.size)), x, ndrange=x.size)
        return out

    x = np.array([-20.3, -2.5, -0.01, 1e-8, 0.4, 1.0, 2.0, 7.7, 150.0])
    values, slopes = ad.jvp(f, (x,), (np.ones_like(x),))
    gamma, digamma = scipy.special.gamma(x), scipy.special.digamma(x)
    np.testing.assert_allclose(values, [gamma, scipy.special.gammaln(x)], rtol=1e-13)
    np.testing.assert_allclose(slopes, [gamma * digamma, digamma], rtol=1e-13)


def test_the_gradient_of_a_table():
    @kernel
    def look_up(total, x, xp, fp):
        atomic_add(total, (), np.interp(x[index()], xp, fp))

    def f(x, xp, fp):
        look_up(CPU())(total := CPU().zeros(()), x, xp, fp, ndrange=x.size)
        return total

    x, xp, fp = np.array([-1.0, 0.25, 2.0]), np.array([0.0, 1.0, 3.0]), np.array([1.0, 5.0, 4.0])
    dx, dxp, dfp = ad.grad(f, (0, 1, 2))(x, xp, fp)
    np.testing.assert_allclose([dx, dxp, dfp], [[0, 4, -0.5], [-3, -0.75, 0.25], [1.75, 0.75, 0.5]])


@kernel
def busy(out, a, mask, n):
    j, i = index()
    carried = 0.0
    for k in range(n):
        carried = math.tanh(carried + a[k, j, i + 1] * a[k, j, i]) // 0.1 + a[k, j, i]
        if mask[j, i] and i + k < out.shape[2]:
            out[k, j, i] = carried * math.hypot(carried, i**n)


OTHER_MACHINES = {
    "aarch64-unknown-linux-gnu": "neoverse-n1",
    "arm64-apple-darwin": "apple-m1",
    "x86_64-apple-darwin": "haswell",
    "x86_64-pc-windows-msvc": "x86-64",
    "x86_64-unknown-linux-gnu": "skylake-avx512",
}


@pytest.mark.parametrize(("triple", "cpu"), OTHER_MACHINES.items())
def test_object_code_for_other_machines(triple, cpu):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    args = np.zeros((3, 2, 7)), np.zeros((3, 2, 8)), np.ones((2, 7), bool), 3
    plan = busy(CPU(), None, (2, 7)).prepare(*args).plan
    adjoint = Derivative.of(plan, (True,) * 3).adjoint
    target = machine_code.Target(triple, cpu)
    for each in (plan, adjoint):
        code = machine_code.compile_kernel(each.executable.llvm, "a_kernel", target)
        assert b"a_kernel" in code and b"tanh" in code
        assert not any(word in each.executable.llvm for word in (" fast ", "contract", "fmuladd"))


def test_the_runtime_needs_nothing_of_numba_or_python():
    code = machine_code.compile_runtime("prefix_")
    assert b"prefix_run_commands" in code
    assert not any(name in code for name in (b"numba_", b"NRT_", b"PyErr_"))


def test_a_warm_run_does_not_import_numba():
    script = """
import sys, numpy as np
from undertow.kernels import CPU
assert float((CPU(2).array(np.ones(2_000_000)) * 2).sum()) == 4e6
print("numba" in sys.modules)
"""
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert runs[1].split() == ["False"]


def test_workers_compile_the_same_code_and_may_fail():
    source = (
        busy(CPU())
        .prepare(np.zeros((1, 1, 1)), *[np.ones(s) for s in ((1, 1, 2), (1, 1))], 1, ndrange=(1, 1))
        .plan.executable.llvm
    )
    job, workers = partial(machine_code.compile_kernel, source, "a_kernel"), Workers()
    assert workers.submit(job, 1).result(60) == job()
    assert workers.submit(partial(os._exit, 1), 1).result(60) is None


@kernel
def transpose_and_mirror(out, a, b):
    n, i = index()
    for row in (0, 1, 2, 3, 4, 5, 6, 7, 8):
        x = a[n, i, row] + b[n, row, out.shape[2] - 1 - i]
        out[n, row, out.shape[2] - 1 - i] = x * (x * (x + 1) + 2)


@pytest.mark.parametrize(("dtype", "length"), [("f8", 11), ("f4", 12)])
def test_interleaved_and_reversed_accesses(dtype, length):
    noise = np.random.default_rng(0).normal
    a, b, seed = (noise(size=(2, *s)).astype(dtype) for s in ((length, 9), *[(9, length)] * 2))

    def apply(a, b):
        launch(CPU(), None, (2, length), transpose_and_mirror, out := 0 * CPU().array(b), a, b)
        return out

    out, pull_back = ad.vjp(apply, CPU().array(a), CPU().array(b))
    x = a.mT[..., ::-1] + b
    np.testing.assert_array_equal(out, x * (x * (x + 1) + 2))
    da, db = pull_back(seed)
    np.testing.assert_allclose(db, seed * (3 * x**2 + 2 * x + 2), rtol=1e-5)
    np.testing.assert_array_equal(da, np.asarray(db)[..., ::-1].mT)


@kernel
def ragged_product(out, a, b, terms):
    j, i = index()
    total = 0.0
    for n in range(min(terms[j], len(b))):
        total += a[j, n] * b[n, i]
    out[j, i] = total


@pytest.mark.parametrize("length", [3, 4])
def test_loops_in_a_row_of_one_vector(length):
    noise, terms = np.random.default_rng(0).normal, np.array([5, 0, 2])
    a, b, seed = noise(size=(3, 5)), noise(size=(5, length)), noise(size=(3, length))

    def apply(a, b):
        launch(CPU(), None, seed.shape, ragged_product, out := CPU().zeros(seed.shape), a, b, terms)
        return out

    out, pull_back = ad.vjp(apply, a, b)
    mask = np.arange(5) < terms[:, None]
    expected = (a * mask) @ b, seed @ b.T * mask, (a * mask).T @ seed
    for found, wanted in zip((out, *pull_back(seed)), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-14)


@kernel
def from_below(out, c):
    k, j, i = index()
    out[k, j, i] = c[k + 1, j, i] - c[k, j, i]


@kernel
def from_above(out, c):
    j, i = index()
    total = 0.0
    for k in range(len(out)):
        out[k, j, i] = total = total + c[k, j, i]


@pytest.mark.parametrize(("columns", "prefetches"), [(16, 0), (256, 2)])
@pytest.mark.parametrize("k", [from_below, from_above])
def test_each_large_array_is_prefetched_once(k, columns, prefetches):
    c, out = np.random.default_rng(0).random((5, 8, columns)), np.zeros((4, 8, columns))
    launched = k(CPU(), ndrange=out.shape[k is from_above :]).prepare(out, c)
    launched.run()
    assert launched.plan.executable.llvm.count("call void @llvm.prefetch") == prefetches
    np.testing.assert_array_equal(out, np.diff(c, axis=0) if k is from_below else c.cumsum(0)[:4])


def wave(a, j, i):
    return math.sin(a[j, i])


def flux(a, j, i):
    return math.atan(wave(a, j - 1, i) * wave(a, j, i - 1))


@kernel
def two_chains_of_stages(out, a):
    """`abs(flux)` is shared along a row, and `flux` across rows, so their stages are rows apart."""
    j, i = index()
    along = abs(flux(a, j + 1, i)) + abs(flux(a, j + 1, i + 1))
    out[j, i] = along + flux(a, j, i) * flux(a, j + 1, i + 1)


@pytest.mark.parametrize("static", [True, False])
def test_each_stage_reads_its_own_rows(static):
    a, out = np.random.default_rng(0).uniform(-1, 1, (8, 11)), np.zeros((8, 11))
    cells = KernelParameters(range(1, 7), range(1, 10))
    if static:
        launch(CPU(), None, cells, two_chains_of_stages, out, a)
    else:
        two_chains_of_stages(CPU())(out, a, ndrange=cells)
    fluxes = np.arctan(np.sin(a[:-1, 1:]) * np.sin(a[1:, :-1]))
    expected = abs(fluxes[1:, :-1]) + abs(fluxes[1:, 1:]) + fluxes[:-1, :-1] * fluxes[1:, 1:]
    np.testing.assert_allclose(out[1:7, 1:10], expected, rtol=0, atol=1e-14)
