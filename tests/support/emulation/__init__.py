"""A stand-in for NVIDIA's driver and GPUs, on which the installed CuPy runs unchanged.

`binding` puts the functions of `api` in place of CuPy's lowest layer. They keep device memory on
the host (`memory`), queue work until something waits for it (`streams`), and run the g++ build of
each kernel, with its blocks and threads shuffled (`modules`).
"""

import importlib.util
import shutil

import numpy as np

from undertow.kernels.backends.cuda.runtime.driver import Driver
from undertow.kernels.memory.storage import ArrayInterface

from . import binding, memory
from .modules import QUICK_CAPABILITY, shuffle_from

# The compute capability of each GPU. NVRTC, which is slow, is skipped for the quick ones.
QUICK_GPUS = QUICK_CAPABILITY, QUICK_CAPABILITY
GPUS = *QUICK_GPUS, 80, 90


def is_available():
    return bool(shutil.which("g++") and importlib.util.find_spec("cupy"))


def install(gpus=GPUS):
    """Call this before CuPy is imported."""
    from . import api

    api.capabilities[:] = gpus
    binding.replace_lowest_layer(api)
    Driver.apply = _apply_on_the_host


def _apply_on_the_host(driver, function, array):
    """cuFFT has no stand-in, so SciPy does its work."""
    import scipy.fft

    driver.synchronize()
    interface = array.__cuda_array_interface__
    interface = interface | {"data": (memory.unmarked(interface["data"][0]), False)}
    function(np.asarray(ArrayInterface(None, interface)), scipy.fft)


def make_cuda_aware(world):
    """Let MPI send device memory. Like a real library, it does not wait for any stream."""
    from mpi4py import MPI

    def on_host(array):
        found = MPI.buffer(array)
        assert memory.device_of(found.address) == array.device.id >= 0
        return MPI.buffer.fromaddress(memory.unmarked(found.address), found.nbytes)

    class Communicator(MPI.Intracomm):
        def Isend(self, array, rank):
            return super().Isend(on_host(array), rank)

        def Irecv(self, array, rank):
            return super().Irecv(on_host(array), rank)

    world._data = Communicator(world._data)


__all__ = ["GPUS", "QUICK_GPUS", "install", "is_available", "make_cuda_aware", "shuffle_from"]
