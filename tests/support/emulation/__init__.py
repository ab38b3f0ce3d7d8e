"""A stand-in for `driver.Driver`, which runs the generated CUDA source on the host through g++."""

import ctypes
import functools
import math
import os
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import scipy.fft

from undertow.kernels.backends.cuda.runtime import driver
from undertow.kernels.memory.storage import ArrayInterface

HERE = Path(__file__).parent
RealDriver = driver.Driver
SANITIZED = bool(os.environ.get("EMULATE_WITH_ASAN"))
_FLAGS = ["-O0", "-ffp-contract=off", "-fwrapv", "-shared", "-fPIC", "-pipe", "-nostdlib"]
_FLAGS += ["-fsanitize=address", "-g"] * SANITIZED
_MARK = 52  # as in cuda.h
_LARGE = 2**28
_NEW_FOR = 5  # launches of a kernel


def install():
    driver.Driver = Driver


def _built(source, *libraries):
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", *_FLAGS, "-x", "c++", "-", "-o", f"{folder}/out.so", *libraries]
        result = subprocess.run(command, input=source, text=True, capture_output=True)
        assert result.returncode == 0, result.stderr
        return Path(folder, "out.so").read_bytes()


_libraries = tempfile.TemporaryDirectory()


def _loaded(binary, mode=ctypes.DEFAULT_MODE):
    with tempfile.NamedTemporaryFile(dir=_libraries.name, delete=False) as file:
        file.write(binary)
    return ctypes.CDLL(file.name, mode)


@functools.cache
def _launcher():
    source = (HERE / "launcher.cpp").read_text()
    return _loaded(_built(source, "-O1", "-lpthread", "-lm", "-lc"), ctypes.RTLD_GLOBAL).launch


class Driver:
    toolchain = repr((_FLAGS, (HERE / "cuda.h").read_text()))

    def __init__(self, device):
        self.device = device
        self._launch = _launcher()

    def _on_host(self, address):
        assert address >> _MARK == self.device + 1, "this is not an address on this device"
        return address % 2**_MARK

    def compile(self, source):
        # The launcher passes the words by address, and says how many bytes the GPU would be given.
        checked = r"\1& words, long n) { if (n != sizeof words) __builtin_trap();"
        source = re.sub(r"(const Words<[^>]+>) words\) \{", checked, source)
        return _built((HERE / "cuda.h").read_text() + source)

    def load(self, binary):
        return _loaded(binary)

    def function(self, module, name):
        return getattr(module, name)

    def capacity(self):
        return 16 * 10**9

    def allocate(self, nbytes):
        # New memory holds NaNs. A huge array is left to pages that are made as they are touched.
        size = -(-nbytes // 4) * 4
        memory = np.full(size, 255, np.uint8) if size < _LARGE else np.zeros(size, np.uint8)
        return memory, memory.ctypes.data + ((self.device + 1) << _MARK)

    def zero(self, target, nbytes):
        ctypes.memset(self._on_host(target), 0, nbytes)

    def copy(self, target, source, nbytes):
        ctypes.memmove(self._on_host(target), self._on_host(source), nbytes)

    def upload(self, target, source, nbytes):
        ctypes.memmove(self._on_host(target), source, nbytes)

    def download(self, target, source, nbytes):
        ctypes.memmove(target, self._on_host(source), nbytes)

    def launch(self, launches):
        for function, grid, block, words in launches:
            assert min(*grid, *block) > 0 and math.prod(block) <= 1024 and block[2] <= 64
            assert grid[0] < 2**31 and max(grid[1:]) <= 65535 and len(words) <= 4096
            shape = (ctypes.c_uint * 6)(*grid, *block)
            function.launches = getattr(function, "launches", 0) + 1
            is_new = ctypes.c_bool(function.launches <= _NEW_FOR)
            self._launch(function, shape, words, ctypes.c_long(len(words)), is_new)

    def capture(self, launches):
        return tuple(launches)

    def replay(self, graph):
        Driver.launch(self, graph)

    def synchronize(self):
        """Everything has run by the time that it returns."""

    def is_ordered_with(self, stream):
        return True

    def as_cupy(self, array):
        interface = dict(array.__cuda_array_interface__)
        address, read_only = interface["data"]
        interface["data"] = self._on_host(address), read_only
        return DeviceArray(np.asarray(ArrayInterface(array, interface)), self.device)

    def apply(self, function, array):
        function(Driver.as_cupy(self, array)._cells, scipy.fft)


class DeviceArray:
    """As much of a CuPy array as Undertow and its tests use."""

    def __init__(self, cells, device=0):
        self._cells, self.device = cells, SimpleNamespace(id=device)
        for name in ("dtype", "shape", "strides", "itemsize", "ndim", "size", "tobytes", "fill"):
            setattr(self, name, getattr(cells, name))

    @property
    def __cuda_array_interface__(self):
        interface = self._cells.__array_interface__
        address = interface["data"][0] + ((self.device.id + 1) << _MARK)
        return interface | {"data": (address if self.size else 0, False), "stream": 1}

    def __array__(self, *_, **__):
        raise TypeError("use .get()")

    def __getitem__(self, key):
        return DeviceArray(self._cells[key], self.device.id)

    def get(self):
        return self._cells.copy()

    def copy(self):
        return DeviceArray(self.get(), self.device.id)
