"""Second derivatives by every route, against closed forms and differences of gradients."""

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelError, index, kernel, launch, program

X, V = np.array([0.3, -1.2, 0.0, 2.0]), np.array([1.0, 0.0, -2.0, 0.5])
ROUTES = {
    "hvp": ad.hvp,
    "forward over reverse": lambda f, x, v: ad.jvp(ad.grad(f), (x,), (v,))[1],
    "reverse over reverse": lambda f, x, v: ad.grad(lambda y: (ad.grad(f)(y) * v).sum())(x),
    "through a pullback": lambda f, x, v: ad.vjp(lambda y: ad.vjp(f, y)[1](1.0)[0], x)[1](v)[0],
}
routes = pytest.mark.parametrize("product", ROUTES.values(), ids=ROUTES)


@kernel
def running_product(out, x):
    total = 1.0
    for n in range(index() + 1):
        total *= 1 + x[n] * total / 4
    out[index()] = total


def by_differences(f, x, v, h=1e-4):
    """The fourth-order central difference of the gradient."""
    g = [np.asarray(ad.grad(f)(x + n * h * v)) for n in (-2, -1, 1, 2)]
    return (g[0] - 8 * g[1] + 8 * g[2] - g[3]) / (12 * h)


@routes
def test_a_perfect_fit_has_the_gauss_newton_hessian(product, arch):
    def misfit(x):
        return ((np.sin(x) * x - np.sin(arch.array(X)) * X) ** 2).sum()

    slope = np.cos(X) * X + np.sin(X)
    np.testing.assert_allclose(product(misfit, arch.array(X), V), 2 * slope**2 * V, atol=1e-15)


@routes
def test_a_tangent_that_is_zero_still_has_a_derivative(product):
    found = product(lambda x: np.exp(x * x).sum(), X, V)
    np.testing.assert_allclose(found, (2 + 4 * X**2) * np.exp(X**2) * V, rtol=1e-14)


@routes
def test_masked_singularities_contribute_nothing(product):
    found = product(lambda x: np.where(x > 0, np.log(x), 0.0).sum(), X, V)
    np.testing.assert_allclose(found, [-1 / 0.09, 0, 0, -0.125], rtol=1e-14)


@routes
@pytest.mark.parametrize("limit", [{}, {"snapshots": 2}, {"memory": 1e5}])
def test_loops_programs_rules_and_checkpoints(product, limit):
    cube = ad.custom_rule(
        lambda x: x**3,
        lambda args, out, dout: (3 * args[0] ** 2 * dout,),
        lambda args, out, dargs: 3 * args[0] ** 2 * dargs[0],
    )

    def shift(x, by):
        x[:] = np.roll(x.to_numpy(), by)

    rotate = ad.linear_rule(shift, lambda x, by: shift(x, -by))

    @program
    def step(x, dt):
        launch(CPU(), None, 4, running_product, out := CPU().zeros(4), x)
        x += dt * (out - cube(x))
        rotate(x, 1)

    def f(x):
        for n in ad.steps(9, **limit):
            step(x, 0.01 * n)
            x = x + CPU().array(np.full(4, 0.01 * n))  # data from the host
        return (x * x * ad.stop_gradient(CPU().array(V))).sum()

    np.testing.assert_allclose(product(f, X, V), by_differences(f, X, V), rtol=1e-8)


def test_the_product_has_the_structure_of_the_point():
    def f(p):
        return p["a"] ** 2 * (p["b"] ** 3).sum() * p["n"]

    found = ad.hvp(f, {"a": 2.0, "b": np.ones(2), "n": 1}, {"a": 1.0, "b": None, "n": None})
    assert found["a"] == 4.0 and found["n"] is None
    assert type(found["b"]) is np.ndarray and found["b"].tolist() == [12, 12]


def test_the_direction_may_be_the_point_itself(arch):
    x = arch.array(X)
    np.testing.assert_allclose(ad.hvp(lambda y: (y**3).sum(), x, x).to_numpy(), 6 * X**2)


def test_the_orders_do_not_mix_up_their_variables():
    assert ad.grad(lambda x: x * ad.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert ad.grad(lambda x: x * ad.grad(lambda y: x * y * y)(x))(3.0) == 54
    assert ad.grad(lambda x: x * ad.jvp(lambda y: x * y * y, (x,), (x,))[1])(3.0) == 216
    assert (
        float(ad.jvp(lambda x: ad.jvp(lambda y: y**3 * x, (x,), (1.0,))[1], (2.0,), (1.0,))[1])
        == 36
    )
    assert ad.grad(ad.grad(lambda x: x * x * ad.stop_gradient(x)))(3.0) == 6


def test_a_variable_that_the_inner_function_reads_may_change_later():
    def f(p):
        gradient = ad.grad(lambda y: (p * y * y).sum())(np.ones(4))
        p *= 0
        return (gradient * gradient).sum()

    np.testing.assert_allclose(ad.grad(f)(X), 8 * X)


def test_descent_inside_a_checkpointed_loop():
    def descend(rate):
        x = CPU().array(X)
        for _ in ad.steps(5, snapshots=2):
            value, gradient = ad.value_and_grad(lambda y: (y * y).sum())(x)
            x = x - rate * gradient
        return value

    assert ad.grad(descend)(0.1) == pytest.approx(-16 * 0.8**7 * (X * X).sum(), rel=1e-14)


@routes
def test_a_rule_without_a_second_derivative_is_named(product):
    def square(x):
        return x * x

    def on_the_host(args, out, dargs):
        return 2 * args[0].to_numpy() * dargs[0].to_numpy()

    for tangent, message in ((None, "has no `tangent`"), (on_the_host, "has no second derivative")):
        rule = ad.custom_rule(square, lambda args, out, dout: (2 * args[0] * dout,), tangent)
        with pytest.raises(KernelError, match=f"the rule `square` {message}"):
            product(lambda x, rule=rule: rule(x).sum(), X, V)


def test_what_is_refused():
    with pytest.raises(KernelError, match="only to the second order"):
        ad.grad(ad.grad(ad.grad(lambda x: x**4)))(2.0)
    with pytest.raises(KernelError, match="only to the second order"):
        ad.grad(lambda x: ad.hvp(lambda y: y**4, x, 1.0))(2.0)
    with pytest.raises(KernelError, match="`autodiff` cannot be nested"):
        ad.grad(lambda x: ad.autodiff(ad.Reverse, lambda y: y * x, ad.Active(1.0))[0])(2.0)
    with pytest.raises(KernelError, match="off the tape"):
        ad.grad(lambda x: ad.grad(lambda y: x * float(y))(1.0))(2.0)
    with pytest.raises(KernelError, match="must return a scalar"):
        ad.hvp(lambda x: x * x, X, V)
