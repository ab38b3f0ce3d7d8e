from types import SimpleNamespace

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelError

arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")
SNAPSHOTS = [None, 1, 2, 4]

solve = ad.custom_rule(
    lambda c, u: arch.array(u.to_numpy() / c.to_numpy()),
    lambda args, out, dout: (-dout * out / args[0], dout / args[0]),
    lambda args, out, dargs: (dargs[1] - out * dargs[0]) / args[0],
)


@pytest.mark.parametrize("snapshots", SNAPSHOTS)
def test_custom_rule_in_a_checkpointed_loop(snapshots):
    def f(u):
        for _ in ad.steps(4, snapshots):
            u = solve(1 + u, u)
        return u.sum()

    value, du = ad.value_and_grad(f)(np.ones(1))
    assert (value, du[0]) == pytest.approx((0.2, 0.04))
    assert float(ad.jvp(f, [np.ones(1)], [np.ones(1)])[1]) == pytest.approx(0.04)


def shift(x, by):
    x[:] = np.roll(x.to_numpy(), by)


rotate = ad.linear_rule(shift, lambda x, by: shift(x, -by))


@pytest.mark.parametrize("snapshots", SNAPSHOTS)
def test_linear_rule(snapshots):
    def f(x):
        for _ in ad.steps(2, snapshots):
            x *= x
            rotate(x, 1)
        return (x * [1.0, 10.0, 100.0]).sum()

    x = np.array([1.0, 2.0, 3.0])
    np.testing.assert_array_equal(ad.grad(f)(x), 4 * x**3 * [100, 1, 10])
    assert float(ad.jvp(f, [x], [np.array([1.0, 0, 0])])[1]) == 400


def pass_through(args, out, dout):
    return (dout,)


def test_a_rule_may_not_touch_another_active_array():
    with pytest.raises(KernelError, match="custom rule"):
        ad.grad(lambda x, k: ad.custom_rule(lambda x: x * k, pass_through)(x).sum(), (0, 1))(
            np.ones(1), 2.0
        )


def test_a_rule_may_not_write_its_argument():
    def forward(x):
        x *= 2
        return x

    with pytest.raises(KernelError, match="writes to an argument"):
        ad.grad(lambda x: ad.custom_rule(forward, pass_through)(x).sum())(np.ones(1))


def test_hidden_state_is_found_on_replay():
    calls = iter(range(99))
    drifting = ad.custom_rule(lambda x: x + next(calls), pass_through)

    def f(x):
        for _ in ad.steps(3, snapshots=1):
            x = drifting(x) ** 2
        return x.sum()

    with pytest.raises(KernelError, match="another result when it was replayed"):
        ad.grad(f)(np.ones(1))


def test_forward_mode_needs_a_tangent():
    with pytest.raises(KernelError, match="no `tangent`"):
        ad.jvp(ad.custom_rule(lambda x: x + 1, pass_through), [np.ones(1)], [np.ones(1)])


def test_a_coefficient_is_not_an_argument_of_a_linear_rule():
    def scale(x, k):
        x *= k

    def f(x):
        ad.linear_rule(scale, scale)(x, arch.array([3.0]))
        return x.sum()

    with pytest.raises(KernelError, match="not linear"):
        ad.grad(f)(np.zeros(1))


def test_a_coefficient_that_changes_before_the_reverse_is_refused():
    k = arch.array([3.0])

    def scale(x):
        x *= k

    rule = ad.linear_rule(scale, scale)
    _, pullback = ad.vjp(lambda x: rule(x) or x.sum(), np.ones(1))
    assert pullback(1.0)[0] == 3
    k[:] = 0
    with pytest.raises(KernelError, match="has changed since"):
        pullback(1.0)


def test_a_rule_may_have_scratch_but_no_second_output():
    scratch = arch.zeros(1)

    def square(x):
        scratch[:] = x * x
        return scratch

    rule = ad.custom_rule(square, lambda args, out, dout: 2 * args[0] * dout)
    assert ad.grad(lambda x: rule(rule(x)).sum())(np.full(1, 2.0)) == 32
    with pytest.raises(KernelError, match="on the side"):
        ad.grad(lambda x: (rule(x), scratch.sum())[1])(np.ones(1))
    boxed = ad.custom_rule(lambda x: SimpleNamespace(x=2 * x), pass_through)
    with pytest.raises(KernelError, match="must return"):
        ad.grad(lambda x: boxed(x).x.sum())(np.ones(1))


def test_the_reverse_sees_an_object_as_the_call_did():
    scale = ad.custom_rule(lambda x, s: x * s.k, lambda args, _, dout: (dout * args[1].k, None))

    def f(x):
        settings = SimpleNamespace(k=0.0)
        for settings.k in (1.0, 2.0, 3.0):
            x = scale(x, s=settings)
        return x.sum()

    assert ad.grad(f)(np.ones(1)) == 6
