"""The stand-in refuses what a GPU would, or the tests that run on it would prove little."""

import signal
import subprocess
import sys

import emulation
import numpy as np
import pytest

from undertow.kernels import CUDA, atomic_add, index, kernel
from undertow.kernels.backends.cuda.runtime.driver import Launch

pytestmark = pytest.mark.usefixtures("emulated")


def test_real_cupy_may_not_allocate_or_wait_during_a_capture(cuda, cupy):
    stream, x = cupy.cuda.Stream(non_blocking=True), cupy.zeros(2)
    stream.begin_capture()
    for action in (lambda: cupy.empty(1), x.get, stream.synchronize, cuda.synchronize):
        with pytest.raises(RuntimeError, match="StreamCaptureUnsupported"):
            action()
    stream.end_capture()


@pytest.mark.parametrize(
    ("words", "grid", "block"),
    [
        (1, (1, 65536, 1), (1, 1, 1)),
        (1, (1, 1, 1), (1, 1, 65)),
        (1, (1, 1, 1), (257, 1, 1)),
        (513, (1, 1, 1), (1, 1, 1)),
    ],
)
def test_real_cupy_meets_the_limits_of_a_launch(cuda, cupy, words, grid, block):
    header = 'extern "C" __global__ void __launch_bounds__(256)'
    source = "\n".join(f"{header} take{n}(const Words<{n}> words) {{}}" for n in (1, 512, 513))

    def launch(words, grid, block):
        function = cuda.backend.modules.function(source, f"take{words}")
        cuda.backend.driver.launch([Launch(function, grid, block, bytes(8 * words))])

    launch(512, (1, 65535, 1), (1, 1, 2))
    with pytest.raises(RuntimeError, match="InvalidValue"):
        launch(words, grid, block)


def test_real_cupy_streams_are_not_ordered_by_luck(cuda, cupy):
    x = cupy.array([1.0])
    cuda.synchronize()
    x.data.memset_async(0, 8)
    assert x.get(stream=cupy.cuda.Stream(non_blocking=True)) == 1 and x.get() == 0


def test_the_host_cannot_read_device_memory(cuda):
    code = f"import ctypes; ctypes.string_at({cuda.zeros(1).buffer.address}, 1)"
    assert subprocess.run([sys.executable, "-Sc", code]).returncode == -signal.SIGSEGV


@kernel
def scatter(bins, places, terms):
    atomic_add(bins, places[index()], terms[index()])


def test_the_order_of_atomics_follows_the_seed():
    arch = CUDA()
    places, terms = arch.zeros(60, int), arch.array(np.random.default_rng(0).normal(size=60))

    def total(seed):
        arch.synchronize()
        emulation.shuffle_from(seed)
        scatter(arch, 8)(bins := arch.zeros(2), places, terms, ndrange=60)
        return bins[0].item()

    totals = [*map(total, range(8))]
    assert len(set(totals)) > 2 and totals == [*map(total, range(8))]
