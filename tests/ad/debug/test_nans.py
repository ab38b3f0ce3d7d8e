"""`debug_nans` names the launch and the step where a NaN first appears."""

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelError, index, kernel, launch

arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")


def test_nan_is_traced_to_its_launch_and_step_going_forward():
    def f(x):
        for _ in ad.steps(9, snapshots=2):
            x = np.sqrt(x) - 1
        return x.sum()

    for run in (lambda: f(arch.array([4.0])), lambda: ad.grad(f)(np.array([4.0]))):
        with ad.debug_nans(), pytest.raises(KernelError, match="forward, in step 3") as caught:
            run()
        assert "np.sqrt(x)" in str(caught.value)


@kernel
def cancelling_roots(out, x):
    out[index()] = np.cbrt(x[index()]) - np.cbrt(2 * x[index()])


@pytest.mark.parametrize("snapshots", [None, 1])
def test_nan_is_traced_going_backward(snapshots):
    def f(x):
        out = arch.zeros(1)
        for n in ad.steps(4, snapshots):
            launch(arch, None, (1,), cancelling_roots, part := arch.zeros(1), x - n)
            out += part
        return out.sum()

    with ad.debug_nans(), pytest.raises(KernelError, match="backward, in step 2") as caught:
        ad.grad(f)(np.array([2.0]))
    assert caught.value.kernel == "cancelling_roots"
