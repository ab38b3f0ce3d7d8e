"""Programs whose gradients other tools have been reported to get wrong."""

import math

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelParameters, atomic_add, index, kernel, launch

arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")


@kernel
def pointwise(f, out, *arrays):
    i = index()
    out[i] = f(*[array[i] for array in arrays])


def mapped(f, *arrays, out=None):
    out = arch.zeros(arrays[0].shape) if out is None else out
    launch(arch, None, out.shape, pointwise, f, out, *arrays)
    return out


def check(f, args, gradients, value=None, rtol=1e-14):
    """Both modes, against a known answer."""
    args = [np.array(a, float) if isinstance(a, list) else a for a in args]
    found_value, found = ad.value_and_grad(f, range(len(args)))(*args)
    for one, expected in zip(found, gradients, strict=True):
        np.testing.assert_allclose(one, expected, rtol=rtol)
    if value is not None:
        assert found_value == pytest.approx(value, rel=rtol)
    _, slope = ad.jvp(f, args, [np.ones(np.shape(a)) for a in args])
    total = sum(np.broadcast_to(g, np.shape(a)).sum() for g, a in zip(gradients, args, strict=True))
    assert float(slope) == pytest.approx(total, rel=10 * rtol)


@kernel
def square_then_negate(b, a):
    i = index()
    b[i] = a[i] ** 2
    a[i] = -a[i]


def test_overwrite():
    def by_a_later_launch(a):
        b = mapped(lambda a: a**2, a)
        mapped(lambda a: -a, a, out=a)
        return b.sum()

    def in_the_same_kernel(a):
        launch(arch, None, (3,), square_then_negate, b := arch.zeros(3), a)
        return b.sum()

    for f in (by_a_later_launch, in_the_same_kernel):
        check(f, [[1, 2, 3]], [[2, 4, 6]])


@kernel
def multiply_in_place(u, a):
    u[index()] *= a


def test_update_in_place():
    def f(u, a):
        for _ in range(3):
            launch(arch, None, (1,), multiply_in_place, u, a)
        return u.sum()

    check(f, [[5], 2.0], [8, 60], value=40)


def test_copy_over_an_active_array():
    def f(x, z):
        b = 5 * z
        b[:] = x
        return (b * b).sum() + (3 * x).sum()

    check(f, [[1, 2], [3, 4]], [[5, 7], 0])


def test_one_array_in_two_slots():
    check(lambda x: mapped(lambda a, b: a * b**2, x, x).sum(), [[1, 2]], [[3, 12]])


def test_overlapping_views_in_two_slots():
    check(lambda x: mapped(lambda a, b: a * b, x[1:], x[:-1]).sum(), [[1, 2, 3]], [[2, 4, 2]])


def test_scratch_made_outside():
    def through(tmp):
        return lambda x: mapped(lambda t: t**2, mapped(lambda x: 3 * x, x, out=tmp)).sum()

    check(through(arch.zeros(2)), [[1, 2]], [[18, 36]])


@kernel
def reciprocal_of_sum(out, x, n):
    s = 1
    for k in range(n):
        s += x[k]
    out[index()] = 1 / s


@kernel
def product(out, x, n):
    p = 1.0
    for k in range(n):
        p *= x[k]
    out[index()] = p


@kernel
def iterate(out, x, n):
    v = x[0]
    for _ in range(n):
        v = v / (1 + v)
    out[index()] = v


@kernel
def newton_square_root(out, x, n):
    root = x[0]
    while True:
        better = (root + x[0] / root) / 2
        if abs(better - root) < 1e-15 * root:
            break
        root = better
    out[index()] = root


@pytest.mark.parametrize(
    ("k", "x", "n", "expected"),
    [
        (reciprocal_of_sum, [1, 2], 2, -1 / 16),
        (product, [2, 2, 2], 3, 4),
        (product, [2, 0, 5], 3, [0, 10, 0]),
        (iterate, [1], 999, 1e-6),
        (iterate, [1], 0, 1),
        (newton_square_root, [16], 0, 1 / 8),
    ],
)
def test_run_time_loops(k, x, n, expected):
    def f(x):
        launch(arch, None, (1,), k, out := arch.zeros(1), x, n)
        return out.sum()

    check(f, [x], [expected], rtol=1e-12)


@kernel
def solve_columns(x, pivots, lower, diagonal, upper):
    i, n = index(), x.shape[0]
    pivot = diagonal[0, i]
    x[0, i] /= pivot
    for k in range(1, n):
        pivots[k, i] = upper[k - 1, i] / pivot
        pivot = diagonal[k, i] - lower[k, i] * pivots[k, i]
        x[k, i] = (x[k, i] - lower[k, i] * x[k - 1, i]) / pivot
    for k in reversed(range(n - 1)):
        x[k, i] -= pivots[k + 1, i] * x[k + 1, i]


def test_tridiagonal_solve_per_column():
    rhs, lower, diagonal, upper, w = np.random.default_rng(0).random((5, 12, 3))
    diagonal += 3

    def f(x, *bands):
        launch(arch, None, (3,), solve_columns, x, arch.zeros(x.shape), *bands)
        return (x * w).sum()

    expected = np.zeros((4, 12, 3))
    for i in range(3):
        A = np.diag(diagonal[:, i]) + np.diag(lower[1:, i], -1) + np.diag(upper[:-1, i], 1)
        adjoint = expected[0, :, i] = np.linalg.solve(A.T, w[:, i])
        dA = -np.outer(adjoint, np.linalg.solve(A, rhs[:, i]))
        expected[1, 1:, i], expected[2, :, i], expected[3, :-1, i] = (
            np.diag(dA, k) for k in (-1, 0, 1)
        )
    check(f, [rhs, lower, diagonal, upper], expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("f", "args", "gradients"),
    [
        (lambda x, h: x**2 / h if h > 0 else 0, [[3, 3], [2, 0]], [[3, 0], [-2.25, 0]]),
        (lambda u, v: u * math.sqrt(u * u + v * v), [[0, 3], [0, 4]], [[0, 6.8], [0, 2.4]]),
        (lambda u, cl, cr: max(u, 0) * cl + min(u, 0) * cr, [[0], [2], [2]], [2, 0, 0]),
        (
            lambda a, b, c: max(a, b, c),
            [[1, 1], [1, 2], [1, 2]],
            [[1 / 3, 0], [1 / 3, 0.5], [1 / 3, 0.5]],
        ),
        (lambda a, b: abs(a) + math.hypot(a, b) + b**0.5, [[0], [0]], [0, 0]),
        (lambda x: max(x, 0) ** 0.3, [[-1, 1]], [[0, 0.3]]),
    ],
    ids=["branch not taken", "drag at rest", "upwind at rest", "ties", "kinks", "clipped power"],
)
def test_non_smooth_points(f, args, gradients):
    check(lambda *arrays: mapped(f, *arrays).sum(), args, gradients)


@kernel
def sum_where_wet(total, r, wet):
    if wet[index()]:
        atomic_add(total, (), r[index()])


def test_nan_over_land():
    def f(T):
        r = mapped(lambda T, obs: (T - obs) ** 2, T, np.array([1, np.nan]))
        launch(arch, None, (2,), sum_where_wet, total := arch.zeros(()), r, np.array([True, False]))
        return total

    check(f, [[3, 1]], [[4, 0]], value=4)


@pytest.mark.parametrize("n", [100_000, 1_000_000])
def test_shared_scalar_held_in_a_closure(n):
    ones = arch.array(np.ones(n))
    for _ in range(20):
        assert ad.grad(lambda k: mapped(lambda x: k * x, ones).sum())(3.0) == n


@kernel
def histogram(total, bins, x):
    atomic_add(total, bins[index()], x[index()] ** 2)


def test_atomics():
    def f(x):
        launch(arch, None, (3,), histogram, total := arch.zeros(2), np.array([0, 0, 1]), x)
        return total[0] + 10 * total[1]

    check(f, [[1, 2, 3]], [[2, 4, 60]], value=95)


@kernel
def gather_transposed(out, x, rows):
    j, i = index()
    out[j, i] = x[rows[i], j] ** 2


def test_transposed_read_through_an_index_array():
    x, rows = np.arange(6.0).reshape(3, 2), np.array([2, 0, 2], np.int32)

    def f(x):
        gather_transposed(arch)(out := arch.zeros((2, 3)), x, rows, ndrange=(2, 3))
        return out.sum()

    check(f, [x], [2 * x * [[1], [0], [2]]])


@kernel
def scatter(out, places, x):
    out[places[index()]] = x[index()]


def test_permuted_store():
    def f(x):
        scatter(arch)(out := arch.zeros(3), np.array([2, 0, 1]), x, ndrange=3)
        return (out * [1.0, 10.0, 100.0]).sum()

    check(f, [[1, 2, 3]], [[100, 1, 10]])


@kernel
def fill_periodic(c):
    j, i = index()
    if not (0 <= j < 2 and 0 <= i < 2):
        c[j, i] = c[j % 2, i % 2]


@kernel
def add_all(total, c):
    atomic_add(total, (), c[index()])


def test_halo_corners():
    def f(x):
        c, total = arch.array(x, halo=1), arch.zeros(())
        everywhere = KernelParameters((4, 4), (-1, -1))
        launch(arch, None, everywhere, fill_periodic, c)
        launch(arch, None, everywhere, add_all, total, c)
        return total

    check(f, [[[1, 2], [3, 4]]], [4], value=40)


def positive_part(a, b, c):
    d = a * b - c
    return d if d > 0 else 0


def test_tied_branch():
    a, b = np.random.default_rng(0).random((2, 1000))
    check(lambda *x: mapped(positive_part, *x).sum(), [a, b, a * b], [0, 0, 0], value=0)


@kernel
def every_function(out, x, y):
    a, b = x[0], y[0]
    small = (math.asin(a), math.acos(a), math.atanh(a), math.acosh(1 + b), math.asinh(b))
    trigonometric = (math.sin(a), np.cos(a), math.tan(a), np.arctan(a), math.atan2(a, b))
    exponential = (math.exp(a), np.exp2(a), math.expm1(a), math.sinh(a), math.cosh(a), np.tanh(a))
    logarithmic = (math.log(b), math.log2(b), np.log10(b), math.log1p(b), math.log(b, a))
    powers = (b**a, b**-3, np.cbrt(b), math.hypot(a, b), math.erf(a), math.erfc(b), np.square(a))
    pieces = (b % a, math.fmod(-b, a), math.copysign(a, -b), np.clip(a, 0, b), np.maximum(a, b))
    steps = (
        b // a * a,
        np.floor(b) * a,
        math.ceil(b) * a,
        round(b) * a,
        np.sign(b) * a,
        int(b) * a,
    )
    for n, value in enumerate(
        small + trigonometric + exponential + logarithmic + powers + pieces + steps
    ):
        out[n] = value


def test_every_function_against_python_and_its_differences():
    def in_python(a, b):
        every_function.py_func(out := np.zeros(39), [a], [b])
        return out

    def f(x, y):
        launch(arch, None, (1,), every_function, out := arch.zeros(39), x, y)
        return out

    a, b, h = 0.3, 1.7, 1e-6
    out, pullback = ad.vjp(f, np.array([a]), np.array([b]))
    np.testing.assert_allclose(out, in_python(a, b), rtol=1e-14)
    jacobian = np.array([np.concatenate(pullback(row)) for row in np.eye(39)])
    by_a, by_b = (
        in_python(a + h, b) - in_python(a - h, b),
        in_python(a, b + h) - in_python(a, b - h),
    )
    np.testing.assert_allclose(jacobian, np.transpose([by_a, by_b]) / (2 * h), rtol=1e-8, atol=1e-9)


def test_host_operations():
    x = np.random.default_rng(0).uniform(1, 2, (3, 4)).astype(np.float32)

    def f(x, k):
        x[1:] = x[:-1]
        x *= k
        return (np.log(x).mean(axis=0) * x.T[::-1, 0]).sum() + np.where(x > 1.5, x, 0).sum()

    dx, dk = ad.grad(f, (0, 1))(x, 1.1)
    assert dx.dtype == np.float32 and isinstance(dk, float)
    precise, h = x.astype(float), 1e-6
    units = h * np.eye(12).reshape(12, 3, 4)
    expected = [(f(precise + unit, 1.1) - f(precise - unit, 1.1)) / (2 * h) for unit in units]
    np.testing.assert_allclose(dx.ravel(), expected, rtol=1e-5, atol=1e-7)


@kernel
def neighbours_in_four_dimensions(out, x):
    n, k, j, i = index()
    out[n, k, j, i] = 0.5 * x[n, k, j, i] * x[n + 1, k, j, i + 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_four_dimensions_through_reversed_and_strided_views(dtype):
    x = np.random.default_rng(0).integers(9, size=(3, 2, 2, 8)).astype(dtype)
    view, low, high = np.s_[::-1, :, :, ::2], np.s_[:-1, :, :, :-1], np.s_[1:, :, :, 1:]

    def f(x):
        out = arch.zeros((2, 2, 2, 3), dtype)
        launch(arch, None, out.shape, neighbours_in_four_dimensions, out, x[view])
        return out.sum()

    expected = np.zeros_like(x)
    expected[view][low] += 0.5 * x[view][high]
    expected[view][high] += 0.5 * x[view][low]
    np.testing.assert_array_equal(ad.grad(f)(x), expected, strict=True)
