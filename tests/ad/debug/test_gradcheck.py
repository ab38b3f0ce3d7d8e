"""`gradcheck` passes a right gradient and fails a wrong one."""

from collections import namedtuple

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU

arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")
Pair = namedtuple("Pair", "a b")
X = np.ones(2)


def test_gradcheck_passes_a_right_gradient():
    report = ad.gradcheck(lambda x, k, n: (np.sin(x * k) ** n).sum(), np.arange(1.0, 4), 0.3, 2)
    assert report.passed and "Taylor order: 2.0" in str(report)
    assert ad.gradcheck(lambda x: (3 * x).sum(), X).passed


def test_gradcheck_fails_a_wrong_gradient():
    def square(factor, tangent_factor):
        return ad.custom_rule(
            lambda x: x * x,
            lambda args, out, dout: (factor * args[0] * dout,),
            lambda args, out, dargs: tangent_factor * args[0] * dargs[0],
        )

    assert ad.gradcheck(lambda x: square(2, 2)(x).sum(), X).passed
    assert not ad.gradcheck(lambda x: square(2.001, 2.001)(x).sum(), X).passed
    assert not ad.gradcheck(lambda x: square(2, 2.001)(x).sum(), X).passed


def test_gradcheck_notices_a_function_with_memory():
    calls = iter(range(9))
    report = ad.gradcheck(lambda x: x.sum() + next(calls), X)
    assert not report.passed and "same finite value twice" in str(report)


def test_gradcheck_looks_at_each_leaf_on_its_own_scale():
    forgetful = ad.custom_rule(lambda k: 1 * k, lambda *_: (None,))
    assert not ad.gradcheck(lambda p: (p.a**2).sum() + forgetful(p.b), Pair(1e4 * X, 1.0)).passed
    assert ad.gradcheck(lambda x: np.log(x).sum(), np.array([1e-8, 1, 1e4])).passed
