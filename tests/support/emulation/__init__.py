"""A stand-in for NVIDIA's driver and GPUs, on which the installed CuPy runs unchanged.

`binding` puts the functions of `api` in place of CuPy's lowest layer. They keep device memory on
the host (`memory`), queue work until something waits for it (`streams`), and run the g++ build of
each kernel, with its blocks and threads shuffled (`modules`).
"""

import importlib.util
import shutil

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
