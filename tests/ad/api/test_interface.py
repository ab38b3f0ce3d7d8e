"""What `grad`, `vjp`, `jvp` and `autodiff` take and give."""

import functools
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

from undertow import ad
from undertow.ad import Active, Const, Duplicated, Forward, Reverse, autodiff
from undertow.kernels import CPU, Array, KernelError, index, kernel, launch

arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")
Pair = namedtuple("Pair", "a b")


@dataclass(frozen=True)
class Settings:
    k: float
    parts: dict
    n: int = 2
    name: str = "x"

    def __post_init__(self):
        assert isinstance(self.k, float)


def test_gradient_has_the_structure_and_kind_of_the_argument():
    s = Settings(2.0, {"pair": Pair(np.array([1.0, 2.0]), [arch.array([3.0], halo=1)])})
    value, g = ad.value_and_grad(
        lambda s: s.n * s.k * (s.parts["pair"].a * s.parts["pair"].b[0]).sum()
    )(s)
    assert type(value) is float and value == 36
    assert (type(g), g.k, g.n, g.name) == (Settings, 18, None, None)
    a, (b,) = g.parts["pair"]
    assert type(a) is np.ndarray and a.tolist() == [12, 12]
    assert type(b) is Array and b.to_numpy(halo=True).tolist() == [0, 12, 0]


def test_the_function_gets_copies():
    def f(x, k):
        same = k
        same += 1
        x *= k
        return x.sum()

    x = np.ones(2)
    assert ad.value_and_grad(f, 1)(arch.array(x), 3.0) == (6, 2)
    ad.grad(f)(x, 3.0)
    assert (x == 1).all()


def test_pullback_owns_its_data():
    x, weights, seed = arch.array([1.0, 3.0]), arch.array([1.0, 1.0]), np.ones(2)
    borrowed = np.ones(2)
    out, pullback = ad.vjp(lambda x: np.exp(np.log(x**2 * weights * borrowed)), x)
    for _ in range(2):
        np.testing.assert_allclose(pullback(seed)[0], [2, 6])
        assert (seed == 1).all()
        x[:] = weights[:] = out[:] = borrowed[:] = 7.0
    assert (out.to_numpy() == 7).all()
    with pytest.raises(KernelError, match="shape"):
        pullback(np.ones(3))


def test_numpy_array_changed_on_the_host_after_its_use():
    w = np.array([2.0, 3.0])

    def f(x):
        y = x * w
        w[:] = 10
        return (y * w).sum()

    assert ad.grad(f)(np.ones(2)).tolist() == [20, 30]


@kernel
def cube(out, x, k):
    out[index()] = k * x[index()] ** 3


def cube_and_sum(out, x, k):
    launch(arch, None, (2,), cube, out, x, k)
    return out.sum()


def test_autodiff_forward():
    x, dout = np.array([1.0, 2.0]), np.full(2, 9.0)
    args = Duplicated(np.zeros(2), dout), Duplicated(x, np.ones(2)), Duplicated(2.0, 1.0)
    assert autodiff(Forward, cube_and_sum, *args) == 39
    assert dout.tolist() == [7, 32]


def test_autodiff_with_const_scratch_and_float_fields():
    s, ds = Pair(np.array([1.0, 2.0]), 2.0), Pair(np.zeros(2), 0.0)
    scratch = arch.zeros(2)
    slots = autodiff(
        Reverse, lambda out, s: cube_and_sum(out, *s), Const(scratch), Duplicated(s, ds)
    )
    assert slots == (None, Pair(None, 9)) and ds.a.tolist() == [6, 24]
    assert scratch.to_numpy().tolist() == [2, 16]


def test_autodiff_with_overlapping_views():
    x, dx = np.array([1.0, 2.0, 3.0]), np.zeros(3)
    autodiff(
        Reverse, lambda a, b: (a * b).sum(), Duplicated(x[1:], dx[1:]), Duplicated(x[:-1], dx[:-1])
    )
    assert dx.tolist() == [2, 4, 2]


X, DX = np.ones(2), np.zeros(2)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((X, Const(1)), "must be wrapped"),
        ((Active(X), Const(1)), "needs `Duplicated`"),
        ((Duplicated(np.broadcast_to(1.0, 2), DX), Const(1)), "array that is broadcast"),
        ((Duplicated(X, X), Const(1)), "shares memory"),
        ((Duplicated(X, np.zeros(3)), Const(1)), "shape"),
        ((Duplicated(X, DX), Duplicated(X, np.zeros(2))), "overlap exactly"),
        ((Duplicated(X, DX), Duplicated(np.ones(2), DX)), "overlap exactly"),
        ((Duplicated(X, DX), Const(X)), "uses the original"),
    ],
)
def test_autodiff_refuses(args, message):
    with pytest.raises(KernelError, match=message):
        autodiff(Reverse, lambda a, b: (a * b).sum(), *args)
    assert (X == 1).all() and not DX.any()


def test_grad_needs_a_scalar():
    with pytest.raises(KernelError, match="must return a scalar"):
        ad.grad(lambda x: x * 2)(X)


@dataclass
class Derived:
    k: float
    calls: object

    def __post_init__(self):
        self.method = self.twice

    def twice(self):
        self.calls += 1
        return 2 * self.k

    @functools.cached_property
    def square(self):
        return self.k**2


def test_methods_cached_properties_and_counters_belong_to_the_copy():
    original = Derived(3.0, np.zeros(1, int))
    assert original.square == 9
    assert ad.grad(lambda p: p.square + p.method())(original).k == 8
    assert original.calls == 0


def test_autodiff_refuses_an_array_that_was_replaced():
    def f(s):
        s["u"] = 3 * s["u"]

    with pytest.raises(KernelError, match="replaced argument 0"):
        autodiff(Reverse, f, Duplicated({"u": np.ones(2)}, {"u": np.ones(2)}))
