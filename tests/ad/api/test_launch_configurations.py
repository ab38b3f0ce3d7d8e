"""However a kernel is launched, it differentiates."""

from dataclasses import dataclass

import numpy as np
import pytest

from undertow import ad
from undertow.ad import Active, Const, Duplicated, Reverse, autodiff
from undertow.kernels import CPU, KernelParameters, index, kernel, launch


@kernel
def scale(out, x, c):
    i = index()
    out[i] = x[i] * c


@kernel
def square(out, c):
    i = index()
    out[i] = c[i] ** 2


def dynamic(arch, out, x, c):
    scale(arch, 64)(out, x, c, ndrange=16)


def static(arch, out, x, c):
    scale(arch, 16, (16,))(out, x, c)


@pytest.mark.parametrize("run", [dynamic, static])
@pytest.mark.parametrize("annotation", [Const, Active])
def test_static_against_dynamic_range(arch, run, annotation):
    x, dx, out, dout = np.arange(16.0), np.zeros(16), np.zeros(16), np.ones(16)
    slots = autodiff(
        Reverse, run, Const(arch), Duplicated(out, dout), Duplicated(x, dx), annotation(2.0)
    )
    assert (out == 2 * x).all() and (dx == 2).all() and (dout == 0).all()
    assert slots == (None, None, None, x.sum() if annotation is Active else None)


@pytest.mark.parametrize("cells", [range(1024), range(1000), range(7, 900)])
def test_range_fixed_at_construction(arch, cells):
    def run(out, c):
        if cells.start:
            launch(arch, None, KernelParameters(cells), square, out, c)
        else:
            square(arch, 256, len(cells))(out, c)

    c, dc = arch.array(np.linspace(1, 2, 1024)), arch.zeros(1024)
    out, dout = arch.zeros(1024), arch.array(np.ones(1024))
    autodiff(Reverse, run, Duplicated(out, dout), Duplicated(c, dc))
    visited = np.isin(np.arange(1024), cells)
    np.testing.assert_array_equal(dc, np.where(visited, 2 * c.to_numpy(), 0))
    np.testing.assert_array_equal(dout, ~visited)


@dataclass
class Data:
    A: object
    B: object


@kernel
def square_members(data):
    i = index()
    data.A[i] = data.B[i] * data.B[i]


@pytest.mark.parametrize("as_struct", [False, True])
@pytest.mark.parametrize("make", [np.array, CPU().array])
def test_arrays_in_a_struct(arch, as_struct, make):
    B = np.arange(1.0, 65)
    data, shadow = Data(make(np.zeros(64)), make(B)), Data(make(np.ones(64)), make(np.ones(64)))
    if as_struct:
        run = lambda arch, data: square_members(arch)(data, ndrange=64)  # noqa: E731
        autodiff(Reverse, run, Const(arch), Duplicated(data, shadow))
    else:
        run = lambda arch, A, B: square(arch)(A, B, ndrange=64)  # noqa: E731
        autodiff(
            Reverse, run, Const(arch), Duplicated(data.A, shadow.A), Duplicated(data.B, shadow.B)
        )
    np.testing.assert_array_equal(data.A, B * B)
    np.testing.assert_array_equal(shadow.B, 1 + 2 * B)
    np.testing.assert_array_equal(shadow.A, 0)


@kernel
def matmul(c, a, b):
    i, j = index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    c[i, j] = total


def test_matrix_product(arch):
    random = np.random.default_rng(0)
    a, b = random.random((128, 256), np.float32), random.random((256, 128), np.float32)
    c, dc = np.zeros((128, 128), np.float32), np.ones((128, 128), np.float32)
    da, db = np.zeros_like(a), np.zeros_like(b)
    run = lambda c, a, b: matmul(arch, (16, 16))(c, a, b, ndrange=c.shape)  # noqa: E731
    autodiff(Reverse, run, Duplicated(c, dc), Duplicated(a, da), Duplicated(b, db))
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)
    np.testing.assert_allclose(da, np.ones_like(c) @ b.T, rtol=1e-5)
    np.testing.assert_allclose(db, a.T @ np.ones_like(c), rtol=1e-5)


@kernel
def copy(y, x):
    y[index()] = x[index()]


def test_nested_host_calls(arch):
    def inner(y, x):
        copy(arch, 64)(y, x, ndrange=64)

    def driver(y, x):
        inner(y, x)
        arch.synchronize()

    dx = np.zeros(64)
    autodiff(Reverse, driver, Duplicated(np.zeros(64), np.ones(64)), Duplicated(np.ones(64), dx))
    assert (dx == 1).all()


@pytest.mark.parametrize("work", [(0,), (3, 0, 2), KernelParameters(range(5, 5))])
def test_empty_range(arch, work):
    x = np.ones((4,) * (3 if work == (3, 0, 2) else 1))

    def f(x):
        out = arch.array(np.full(x.shape, 9.0))
        launch(arch, None, work, copy, out, x)
        return out.sum()

    value, dx = ad.value_and_grad(f)(x)
    assert value == 9 * x.size and not dx.any()


def test_window(arch):
    out, dx = np.full(5, 9.0), np.zeros(5)
    run = lambda out, x: launch(arch, None, KernelParameters(range(2, 4)), scale, out, x, 2)  # noqa: E731
    autodiff(Reverse, run, Duplicated(out, np.ones(5)), Duplicated(np.arange(1.0, 6), dx))
    assert out.tolist() == [9, 9, 6, 8, 9] and dx.tolist() == [0, 0, 2, 2, 0]


@kernel
def mixed_reads(out, c, by_row, by_column, k):
    j, i = index()
    cross = c[j, i - 2] * c[j, i + 1] + c[j - 1, i] * c[j + 2, i + 1]
    out[j, i] = k * cross * by_row[j] + by_column[i] * c[j, i]


@pytest.mark.parametrize("how", ["static", "dynamic", "mapped"])
def test_threaded_adjoint_is_right_and_the_same_on_any_number_of_threads(how):
    ny, nx = 403, 701
    random = np.random.default_rng(1)
    c, w = random.normal(size=(ny + 4, nx + 4)), random.normal(size=(ny, nx))
    args = c, random.normal(size=ny + 4), random.normal(size=nx + 4), 0.7
    inner = np.s_[2:-2, 2:-2]
    cells = KernelParameters((ny, nx), (2, 2))

    def gradient(arch):
        def f(*args):
            out = arch.zeros(c.shape)
            if how == "dynamic":
                mixed_reads(arch)(out, *args, ndrange=cells)
            else:
                listed = np.argwhere(np.ones((ny, nx))) + 2 if how == "mapped" else None
                launch(arch, None, cells, mixed_reads, out, *args, active_cells_map=listed)
            return (out[inner] * w).sum()

        return ad.grad(f, (0, 1, 2, 3))(*args)

    def at(dj, di):
        return np.s_[2 + dj : 2 + dj + ny, 2 + di : 2 + di + nx]

    dc, drow, dcolumn, dk = serial = gradient(CPU(threads=1))
    cross = c[at(0, -2)] * c[at(0, 1)] + c[at(-1, 0)] * c[at(2, 1)]
    weight, expected = 0.7 * w * args[1][2:-2, None], np.zeros_like(c)
    for p, q in [(at(0, -2), at(0, 1)), (at(-1, 0), at(2, 1))]:
        expected[p] += weight * c[q]
        expected[q] += weight * c[p]
    expected[inner] += w * args[2][2:-2]
    np.testing.assert_allclose(dc, expected, atol=1e-12)
    np.testing.assert_allclose(drow[2:-2], 0.7 * (w * cross).sum(1), atol=1e-11)
    np.testing.assert_allclose(dcolumn[2:-2], (w * c[inner]).sum(0), atol=1e-11)
    assert dk == pytest.approx((weight * cross).sum() / 0.7, rel=1e-11)
    for threads in (2, 3):
        for one, many in zip(serial, gradient(CPU(threads)), strict=True):
            np.testing.assert_array_equal(one, many)


def test_generated_source_of_a_kernel_and_its_derivatives(arch):
    args = square(arch, None, 8), np.zeros(8), np.ones(8)
    assert "_out[" in ad.generated_source(*args) and "d0_c" not in ad.generated_source(*args)
    assert "d0_c[i0] +=" in ad.generated_source(*args, mode=Reverse)
    assert "_d_out[i0] =" in ad.generated_source(*args, mode=ad.Forward)
