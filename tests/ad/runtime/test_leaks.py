"""Each way to lose a gradient on the host is closed."""

import contextvars
import copy
import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelError, index, kernel, launch

arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")


@kernel
def triple(out, x):
    out[index()] = 3 * x[index()]


def assign_into_numpy(x):
    np.zeros(2)[:] = x


@pytest.mark.parametrize(
    "leak",
    [
        lambda x: float(x[0]),
        lambda x: x.sum().item(),
        lambda x: math.sin(x[0]),
        lambda x: x.to_numpy(),
        lambda x: f"{x[0]:.3f}",
        lambda x: np.array([x[0], x[1]]),
        lambda x: np.median(x),
        lambda x: np.add(x, 1, out=np.zeros(2)),
        lambda x: launch(arch, None, (2,), triple, np.zeros(2), x),
        lambda x: ad.stop_gradient(SimpleNamespace(x=x)),
        np.asarray,
        np.from_dlpack,
        pickle.dumps,
        assign_into_numpy,
    ],
)
def test_leaving_the_tape_is_refused_at_the_users_line(leak):
    with pytest.raises((KernelError, ValueError)) as caught:
        ad.grad(leak)(np.ones(2))
    refusal = caught.value if isinstance(caught.value, KernelError) else caught.value.__cause__
    assert "active" in refusal.cause and refusal.file == __file__


def test_comparing_copying_and_stopping_are_allowed():
    def f(x):
        seen = float(ad.stop_gradient(x.sum()))
        y = copy.deepcopy([x])[0] * copy.copy(x) if x[0] > 0 else x
        return (seen * y * ad.stop_gradient(x)).sum()

    assert ad.grad(f)(np.array([1.0, 2.0])).tolist() == [6, 24]


@dataclass
class Model:
    drag: object


@pytest.mark.parametrize("make", [np.array, arch.array])
def test_original_used_for_its_copy(make):
    model = Model(make([1.0, 2.0]))
    with pytest.raises(KernelError, match="uses the original of argument 0"):
        ad.grad(lambda drag: (arch.zeros(1) + model.drag[1:]).sum())(model.drag)


def test_original_read_on_the_host():
    k = arch.array(2.0)
    with pytest.raises(KernelError, match="uses the original") as caught:
        ad.grad(lambda _: math.exp(k))(k)
    assert "math.exp(k)" in str(caught.value)


def test_overlapping_differentiated_arguments():
    x = np.ones(4)
    with pytest.raises(KernelError, match="share memory"):
        ad.grad(lambda a, b: (a * b).sum(), (0, 1))(x[1:], x[:-1])
    assert ad.grad(lambda a, b: (a * b).sum(), (0, 1))(x[::2], x[1::2])[0].tolist() == [1, 1]


@pytest.mark.parametrize("carry_context", [False, True])
def test_launch_from_a_worker_thread(carry_context):
    def f(x):
        out = arch.zeros(2)
        call = [contextvars.copy_context().run] * carry_context
        with ThreadPoolExecutor(1) as pool:
            pool.submit(*call, launch, arch, None, (2,), triple, out, x).result()
        return out.sum()

    with pytest.raises(KernelError, match="another thread"):
        ad.grad(f)(np.ones(2))


def test_two_threads_differentiate_at_once():
    x, together = arch.array([1.0, 2.0]), threading.Barrier(2, timeout=120)

    def f(x, k):
        for _ in ad.steps(3, snapshots=2):
            together.wait()
            x = x * k
        return x.sum()

    with ThreadPoolExecutor(2) as pool:
        gradients = pool.map(lambda k: ad.grad(f)(x, k).to_numpy().tolist(), [2.0, 3.0])
        assert list(gradients) == [[8, 8], [27, 27]]


def test_an_exception_leaves_nothing_behind():
    scratch = arch.zeros(2)

    def f(x):
        for _ in ad.steps(5, snapshots=2):
            scratch[:] = x
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        ad.grad(f)(np.ones(2))
    assert scratch.to_numpy().tolist() == [1, 1] and ad.steps(3) == range(3)
    assert ad.grad(lambda x: (x * scratch).sum())(np.ones(2)).tolist() == [1, 1]


@kernel
def gather(out, x, places):
    out[index()] = x[places[index()]]


def test_a_failed_launch_cannot_be_swallowed():
    def f(x):
        out = arch.zeros(2)
        with pytest.raises(KernelError, match="outside the array"):
            gather(arch)(out, x, np.array([0, 5]), ndrange=2)
        return out.sum()

    with pytest.raises(KernelError, match="failed partway"):
        ad.grad(f)(np.ones(2))
