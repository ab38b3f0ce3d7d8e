"""What makes repeated work cheap must not change what it does."""

from dataclasses import dataclass

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelError, index, kernel
from undertow.kernels.backends import cache
from undertow.kernels.backends.cpu.runtime import executable

SHIFT = 1.0


def double(x):
    return 2 * x


@dataclass
class Inputs:
    x: object
    a: float


@kernel
def update(out, inputs):
    i = index()
    out[i] = double(inputs.a * inputs.x[i + 1]) + SHIFT


@pytest.mark.parametrize("make", [CPU().array, np.array])
def test_a_repeated_launch_still_sees_every_change(arch, make, monkeypatch):
    loop, out, inputs = update(arch, None, (2,)), make(np.zeros(3)), Inputs(make([1.0, 2, 3]), 1.0)

    def result():
        loop(out, inputs)
        first = np.array(out).tolist()
        for _ in range(5):
            loop(out, inputs)
        assert np.array(out).tolist() == first
        return first

    assert result() == [5, 7, 0]
    inputs.a = 3
    assert result() == [13, 19, 0]
    monkeypatch.setitem(globals(), "SHIFT", 0.0)
    assert result() == [12, 18, 0]
    monkeypatch.setitem(globals(), "double", lambda x: -x)
    assert result() == [-6, -9, 0]
    inputs.x = make([1.0, 2, 3, 4, 5])[::2]
    assert result() == [-9, -15, 0]
    with pytest.raises(KernelError, match="64 bits"):
        loop(out, Inputs(inputs.x, 2**70))
    inputs.x = make([1.0, 2, 3])
    result()
    with pytest.raises(KernelError, match="another writes"):
        loop(inputs.x, inputs)


@pytest.mark.parametrize("n", [10, 600])
def test_recycled_memory_never_shows(arch, n):
    for _ in range(3):
        dirty = [arch.array(np.full((n + 2, n + 2), np.nan)) for _ in range(4)]
        del dirty
        assert not arch.zeros((n, n), halo=1).to_numpy(halo=True).any()
        assert arch.array(np.ones((n, n)), halo=1).to_numpy(halo=True).sum() == n * n
        gradient = ad.grad(lambda c: c[0, 0] ** 2)(arch.array(np.ones((n, n)), halo=1))
        assert gradient.to_numpy(halo=True).sum() == 2


def test_an_interrupted_compilation_loses_nothing(arch, monkeypatch):
    @kernel
    def overwrite(a):
        a[index()] = 1.5

    def interrupt(*_):
        raise KeyboardInterrupt

    a = arch.array(np.full(50, 2.0))
    _, pullback = ad.vjp(lambda x: (x * a).sum(), np.ones(50))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(executable, "kernel_address", interrupt)
        patch.setattr(cache, "load_binary", interrupt)
        overwrite(arch)(a, ndrange=50)
    np.testing.assert_array_equal([a, pullback(1.0)[0]], 2)


def test_stale_nans_do_not_hide_a_new_one(arch):
    x = arch.array(-np.ones(50))
    arch.array(np.full(50, np.nan))
    with ad.debug_nans(), pytest.raises(KernelError, match="in 50 of the cells"):
        np.sqrt(x)
