"""A long replay can be interrupted, and pausing for signals does not change its result."""

import os
import signal
import threading

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, index, kernel, launch, program


@kernel
def churn(new, c, turns):
    x = c[index()]
    for _ in range(turns):
        x = np.sin(x + 1.0)
    new[index()] = x


@pytest.fixture
def chain():
    """Thirty launches, each as slow as `turns` asks, that count themselves."""

    @program
    def run(c, done, turns):
        for _ in range(30):
            launch(CPU(1), None, (1,), churn, new := CPU().zeros(1), c, turns)
            c = new
            done += 1.0
        return c

    return run


@pytest.fixture
def ctrl_c():
    """A shell starts a background job with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.skipif(os.name != "posix", reason="it sends itself a signal")
@pytest.mark.parametrize("sweep", ["forward", "reverse"])
def test_ctrl_c_stops_a_replay_partway(chain, ctrl_c, sweep):
    def interrupt_soon(*_):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()

    def J(c, turns, hook):
        result = chain(c, done, turns)
        ad.linear_rule(lambda _: None, hook)(result)
        return result

    done, c = CPU().zeros(1), CPU().array([0.5])
    for _ in range(2):
        ad.grad(J)(c, 1, lambda _: None), chain(c, done, 1)
    done[...] = 0.0
    with pytest.raises(KeyboardInterrupt) as caught:
        if sweep == "forward":
            interrupt_soon()
            chain(c, done, 10**7)
        else:
            ad.grad(J)(c, 10**6, interrupt_soon)
    if sweep == "forward":
        assert float(done[0]) < 30
    else:
        assert "reverse" in [entry.name for entry in caught.traceback]


def test_a_replay_that_pauses_gives_the_same_result(chain):
    done, c = CPU().zeros(1), CPU().array([0.5])
    fixed_point = float(chain(c, done, 100)[0])
    assert float(chain(c, done, 3 * 10**6)[0]) == fixed_point and float(done[0]) == 60
