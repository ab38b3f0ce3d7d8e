"""Every call of CuPy and NVRTC. Nothing else in the back end needs a GPU.

All work goes to the legacy default stream, so it is ordered with itself and with CuPy's.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels.core.errors import DeviceError, KernelError

# Contraction would let an adjoint take another branch than its primal did.
_OPTIONS = ("--fmad=false", "--std=c++17")
_OLDEST = 60  # the first to add float64 atomically
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100
_INSTALL = (
    'In a checkout of Undertow, run `pip install ".[cuda13]"`, or ".[cuda12]" if `nvidia-smi` '
    "shows a CUDA version of 12. The two cannot share an environment"
)


class Launch(NamedTuple):
    function: Any
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    words: bytes  # the kernel's one parameter


class Compiled(NamedTuple):
    binary: bytes
    ptx: str
    log: str


def _cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        why = "is not installed" if is_absent else f"cannot be imported: {str(error).strip()}"
        raise DeviceError(f"CUDA() needs CuPy, which {why}. {_INSTALL}") from error
    return cupy


@functools.cache
def _nvrtc() -> Any:
    nvrtc = _cupy().cuda.nvrtc
    try:
        nvrtc.getVersion()
    except Exception as error:
        cause = f"CUDA() needs NVIDIA's compiler NVRTC, which CuPy cannot load. {_INSTALL}"
        raise DeviceError(cause) from error
    return nvrtc


@functools.cache
def _cufft() -> Any:
    try:
        # Only the attribute makes CuPy find a cuFFT that pip installed; importing it does not.
        _cupy().cuda.cufft  # noqa: B018
    except Exception as error:
        raise DeviceError(f"an FFT needs cuFFT, which CuPy cannot load. {_INSTALL}") from error
    return importlib.import_module("cupyx.scipy.fft")


def compile_for(source: str, architecture: str, *options: str) -> Compiled:
    """For "sm_90", say, the binary is a cubin. For "compute_90" it is PTX. This needs no GPU.

    CuPy's own compiler is passed over, because it flushes subnormal numbers to zero.
    """
    nvrtc = _nvrtc()
    program = nvrtc.createProgram(source, "undertow.cu", [], [])
    try:
        try:
            nvrtc.compileProgram(program, [*_OPTIONS, f"-arch={architecture}", *options])
        except nvrtc.NVRTCError:
            log = nvrtc.getProgramLog(program)
            raise KernelError(f"NVRTC cannot compile this for {architecture}:\n{log}") from None
        ptx = nvrtc.getPTX(program)
        # CuPy drops the last byte of both, which is 0.
        binary = (nvrtc.getCUBIN(program) if architecture.startswith("sm_") else ptx) + b"\0"
        return Compiled(binary, ptx.decode(), nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


def _require_device(runtime: Any, device: int) -> None:
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status == _INSUFFICIENT_DRIVER:
            version = runtime.driverGetVersion()
            raise DeviceError(
                f"CUDA() needs a newer NVIDIA driver: this one is for CUDA {version // 1000}, and "
                f"CuPy is for CUDA {runtime.runtimeGetVersion() // 1000}. {_INSTALL}"
                if version
                else "CUDA() needs an NVIDIA driver, and this machine has none. If it has an "
                "NVIDIA GPU, install one from https://www.nvidia.com/drivers; if not, use CPU()"
            ) from None
        if error.status != _NO_DEVICE:
            raise DeviceError(f"CUDA() cannot start the NVIDIA driver: {error}") from None
        count = 0
    if not count:
        raise DeviceError(
            "CUDA() needs an NVIDIA GPU, and the driver finds none. Check `nvidia-smi` and "
            "CUDA_VISIBLE_DEVICES, or use CPU()"
        )
    if device >= count:
        raise DeviceError(f"there is no GPU {device}; the devices are 0 to {count - 1}")


class Driver:
    """One GPU. Only `upload`, `download` and `synchronize` wait for it."""

    def __init__(self, device: int) -> None:
        self._cupy = _cupy()
        self._cuda, self._runtime, self._device = self._cupy.cuda, self._cupy.cuda.runtime, device
        self._stream = self._cuda.Stream.null
        _require_device(self._runtime, device)
        if _nvrtc().getVersion()[0] > self._runtime.driverGetVersion() // 1000:
            raise DeviceError(f"the NVRTC that CuPy finds is too new for the driver. {_INSTALL}")
        capability = int(self._cuda.Device(device).compute_capability)
        known = [n for n in _nvrtc().getSupportedArchs() if _OLDEST <= n <= capability]
        if not known:
            raise DeviceError(
                f"GPU {device} has compute capability {capability / 10}, which is too old: the "
                'extra ".[cuda12]" needs 6.0, and ".[cuda13]" needs 7.5'
            )
        # For a GPU that is newer than NVRTC, the driver finishes the compilation.
        self._architecture = f"sm_{capability}" if capability in known else f"compute_{max(known)}"
        self.toolchain = repr((_nvrtc().getVersion(), self._architecture, _OPTIONS))

    def _current(self) -> Any:
        """A context in which this is the device, whichever the caller has chosen in CuPy."""
        return self._cuda.Device(self._device)

    def compile(self, source: str) -> bytes:
        return compile_for(source, self._architecture).binary

    def load(self, binary: bytes) -> Any:
        with self._current():
            module = self._cuda.Module()
            module.load(binary)
        return module

    def function(self, module: Any, name: str) -> Any:
        with self._current():
            self._runtime.setDevice(self._device)  # a new thread has no context until then
            return module.get_function(name)

    def capacity(self) -> int:
        with self._current():
            return int(self._runtime.memGetInfo()[1])

    def allocate(self, nbytes: int) -> tuple[Any, int]:
        with self._current():
            # CuPy's pool hands memory on in the order of the current stream.
            theirs = self._cuda.get_current_stream()
            self._stream.use()
            try:
                memory = self._cuda.alloc(nbytes)
            finally:
                theirs.use()
        return memory, memory.ptr

    def zero(self, target: int, nbytes: int) -> None:
        with self._current():
            self._runtime.memsetAsync(target, 0, nbytes, 0)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        runtime = self._runtime
        with self._current():
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDeviceToDevice, 0)

    def upload(self, target: int, source: int, nbytes: int) -> None:
        with self._current():
            self._runtime.memcpy(target, source, nbytes, self._runtime.memcpyHostToDevice)

    def download(self, target: int, source: int, nbytes: int) -> None:
        with self._current():
            self._runtime.memcpy(target, source, nbytes, self._runtime.memcpyDeviceToHost)

    def launch(self, launches: Sequence[Launch]) -> None:
        with self._current():
            _launch_on(self._stream, launches)

    def capture(self, launches: Sequence[Launch]) -> Any:
        """A graph of the launches, which are not run. Nothing is allocated meanwhile."""
        with self._current():
            stream = self._cuda.Stream(non_blocking=True)  # the default one cannot be captured
            stream.begin_capture(self._runtime.streamCaptureModeRelaxed)
            try:
                _launch_on(stream, launches)
            finally:
                graph = stream.end_capture()
        return graph

    def replay(self, graph: Any) -> None:
        with self._current():
            graph.launch(self._stream)

    def synchronize(self) -> None:
        with self._current():
            self._runtime.streamSynchronize(0)

    def is_ordered_with(self, stream: int) -> bool:
        """Whether work on another stream and ours wait for each other."""
        with self._current():
            return not self._runtime.streamGetFlags(stream) & self._runtime.streamNonBlocking

    def as_cupy(self, array: Any) -> Any:
        """A CuPy view of anything that has the CUDA array interface."""
        with self._current():
            return self._cupy.asarray(array)

    def apply(self, function: Any, array: Any) -> None:
        """Call `function` with such a view and cuFFT, on our stream."""
        with self._current(), self._stream:
            function(self._cupy.asarray(array), _cufft())


def _launch_on(stream: Any, launches: Sequence[Launch]) -> None:
    for function, grid, block, words in launches:
        # CuPy passes a NumPy array of one element by value.
        function(grid, block, (np.frombuffer(words, f"V{len(words)}"),), stream=stream)
