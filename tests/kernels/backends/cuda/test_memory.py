"""What stays on the GPU, and what waits for it."""

import gc
import pickle
import threading

import numpy as np
import pytest
from architectures import assert_close
from oceans import rough_world

from undertow import ad
from undertow.kernels import CPU, KernelError, index, kernel, launch, program
from undertow.model import Simulation


@kernel
def react(new, c, rate):
    i = index()
    new[i] = c[i] + rate * c[i] * (1 - c[i - 1])


def advance(new, c, rate):
    launch(c.arch, None, c.shape, react, new, c, rate)


def evolve(arch, c, rate, steps, snapshots=None, step=advance):
    c, new = arch.array(c, halo=1), arch.zeros(c.shape, halo=1)
    for _ in ad.steps(steps, snapshots):
        step(new, c, rate)
        c, new = new, c
    return (c * c).sum()


def per_step(calls, run):
    """What 20 more steps ask of the driver, once its memory is warm."""
    counts = []
    for steps in (30, 30, 10, 30):
        calls.clear()
        run(steps)
        counts.append(calls.copy())
    return counts[-1] - counts[-2]


@pytest.mark.parametrize("snapshots", [None, 3])
@pytest.mark.parametrize("step", [advance, program(advance)], ids=["launches", "program"])
def test_a_time_loop_neither_waits_nor_allocates(cuda, calls, snapshots, step):
    gradient, c = ad.grad(evolve, (1, 2)), np.linspace(0, 1, 500)
    more = per_step(calls, lambda steps: gradient(cuda, c, 0.1, steps, snapshots, step))
    assert more and more.keys() <= {"launch", "replay"}


def test_a_step_of_the_model_is_one_graph(cuda, calls):
    def run(steps):
        Simulation(rough_world(cuda), dt=900, stop_time=900 * steps).run()

    assert per_step(calls, run) == {"replay": 20, "launch": 20}  # the launch writes the table


def test_memory_follows_the_snapshots_and_not_the_steps(cuda, monkeypatch):
    gpu, c, peaks = cuda.backend, np.ones(2000), []
    pool, allocate = gpu._pool, gpu.allocate

    def watched(*args, **options):
        storage = allocate(*args, **options)
        peaks[-1] = max(peaks[-1], pool.held - pool.idle - before)
        return storage

    monkeypatch.setattr(gpu, "allocate", watched)
    for steps in (20, 200):
        gc.collect()  # what earlier tests left must not be freed during the measurement
        before = pool.held - pool.idle
        peaks.append(0)
        ad.grad(evolve, 1)(cuda, c, 0.1, steps, 5)
    assert 5 * c.nbytes < peaks[1] < 1.2 * peaks[0]


def test_arrays_follow_the_launches_that_use_them(cuda):
    def f(first, second, c):
        c, new = first.array(c, halo=1), second.zeros(9, halo=1)
        for n in ad.steps(7, snapshots=2):
            launch(second if n % 3 else first, None, (9,), react, new, c, 0.1)
            c, new = new, c
        return (c * c).sum()

    results = lambda *pair: ad.value_and_grad(f, 2)(*pair, np.linspace(0, 1, 9))  # noqa: E731
    for pair in ((cuda, CPU()), (CPU(), cuda)):
        assert_close(results(*pair), results(CPU(), CPU()))


def test_a_pickled_array_returns_to_the_gpu(cuda):
    twin = pickle.loads(pickle.dumps(cuda.array([1.0, 2.0], halo=1)))
    assert (twin + 1).buffer.backend is cuda.backend
    assert twin.to_numpy(halo=True).tolist() == [0, 1, 2, 0]


@kernel
def pick(out, x, places):
    out[index()] = x[places[index()]]


@pytest.fixture
def faulty(cuda):
    """A program that has been recorded, and whose next replay reads outside its array."""
    places, out = cuda.array([0, 1]), cuda.zeros(2)

    @program
    def step(out, x):
        pick(cuda)(out, x, places, ndrange=2)
        out *= 2  # A lone launch would need no graph.

    step(out, cuda.zeros(2))
    places[1] = 10**9
    return lambda x: step(out, x)


def test_a_fault_in_a_graph_is_raised_at_the_next_wait(cuda, calls, faulty):
    x = cuda.zeros(2)
    for wait in (cuda.synchronize, x.to_numpy):
        calls.clear()
        faulty(x)
        assert not calls["download"]
        with pytest.raises(IndexError, match="kernel `pick`: at work item 1"):
            wait()
    cuda.synchronize()


def test_no_gradient_comes_after_a_fault(cuda, faulty):
    def swallowing(x):
        faulty(x)
        with pytest.raises(IndexError):
            cuda.synchronize()
        return x.sum()

    with pytest.raises(IndexError):
        ad.vjp(faulty, cuda.zeros(2))
    with pytest.raises(KernelError, match="failed partway"):
        ad.grad(swallowing)(cuda.zeros(2))


def test_another_thread_cannot_take_a_fault_away(cuda, faulty):
    def wait():
        with pytest.raises(IndexError):
            cuda.synchronize()

    faulty(cuda.zeros(2))
    (thread := threading.Thread(target=wait)).start()
    thread.join()
    wait()
