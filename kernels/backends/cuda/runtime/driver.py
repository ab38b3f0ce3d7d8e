"""The wrapper around CuPy and NVRTC. Nothing else in the back end needs a GPU.

All work goes to CUDA's legacy default stream, so it runs in order, both with itself and with CuPy's
work. The tests replace `Driver` by an emulation with the same methods.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from undertow.kernels.core.errors import DeviceError, KernelError
from undertow.kernels.memory.backend import InPlace
from undertow.kernels.memory.storage import Block

# Fused multiply-adds are off, because they could make an adjoint round differently from its primal
# and so take another branch.
_OPTIONS = ("--fmad=false", "--std=c++17")
_MIN_COMPUTE_CAPABILITY = 60  # 6.0 is the first that adds float64 atomically.
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # CUDA's error codes
_INSTALL = (
    'In a checkout of Undertow, run `pip install ".[cuda13]"`, or ".[cuda12]" if `nvidia-smi` '
    "shows a CUDA version of 12. The two cannot share an environment"
)

# CuPy's handles. They have no static types, because CuPy is optional.
Module: TypeAlias = Any
KernelFunction: TypeAlias = Any
Graph: TypeAlias = Any


class Launch(NamedTuple):
    """A kernel launch as the driver takes it, with every parameter packed."""

    function: KernelFunction
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    words: bytes  # the kernel's one parameter


class Compiled(NamedTuple):
    """The output of NVRTC: the code to load, its PTX, and the compiler's messages."""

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
    """Compile CUDA C with NVRTC, which needs no GPU.

    For an architecture such as "sm_90" the binary is a cubin, and for one such as "compute_90" it
    is PTX. CuPy's own wrapper of the compiler is not used, because it flushes subnormal numbers to
    zero. Raises `KernelError`, with the compiler's log, if the source does not compile.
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
        # CuPy drops the final zero byte of a cubin or of PTX, so put it back.
        binary = (nvrtc.getCUBIN(program) if architecture.startswith("sm_") else ptx) + b"\0"
        return Compiled(binary, ptx.decode(), nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


def _require_device(runtime: Any, device: int) -> None:
    """Raise a `DeviceError` that says what is missing, unless this GPU can be used."""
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
    """The low-level operations on one GPU. Only `upload`, `download` and `synchronize` wait for it.

    Addresses are plain integers. `toolchain` identifies the compiler and its options, for the disk
    cache.
    """

    def __init__(self, device: int) -> None:
        self._cupy = _cupy()
        self._cuda, self._runtime, self._device = self._cupy.cuda, self._cupy.cuda.runtime, device
        self._stream = self._cuda.Stream.null
        _require_device(self._runtime, device)
        if _nvrtc().getVersion()[0] > self._runtime.driverGetVersion() // 1000:
            raise DeviceError(f"the NVRTC that CuPy finds is too new for the driver. {_INSTALL}")
        capability = int(self._cuda.Device(device).compute_capability)
        known = [
            n for n in _nvrtc().getSupportedArchs() if _MIN_COMPUTE_CAPABILITY <= n <= capability
        ]
        if not known:
            raise DeviceError(
                f"GPU {device} has compute capability {capability / 10}, which is too old: the "
                'extra ".[cuda12]" needs 6.0, and ".[cuda13]" needs 7.5'
            )
        # For a GPU that is newer than NVRTC, the driver finishes the compilation.
        self._architecture = f"sm_{capability}" if capability in known else f"compute_{max(known)}"
        self.toolchain = repr((_nvrtc().getVersion(), self._architecture, _OPTIONS))

    def _current(self) -> Any:
        """Return a context that makes this GPU current, whichever the caller has chosen in CuPy."""
        return self._cuda.Device(self._device)

    def compile(self, source: str) -> bytes:
        """Compile CUDA C to a binary for this GPU."""
        return compile_for(source, self._architecture).binary

    def load(self, binary: bytes) -> Module:
        """Load a binary onto this GPU."""
        with self._current():
            module = self._cuda.Module()
            module.load(binary)
        return module

    def function(self, module: Module, name: str) -> KernelFunction:
        """Return the kernel of this name in a loaded module."""
        with self._current():
            self._runtime.setDevice(self._device)  # A new thread has no context until this call.
            return module.get_function(name)

    def capacity(self) -> int:
        """Return the total memory in bytes."""
        with self._current():
            return int(self._runtime.memGetInfo()[1])

    def allocate(self, nbytes: int) -> Block:
        """Allocate from CuPy's pool, and return the owner of the memory and its address."""
        with self._current():
            # CuPy's pool reuses memory in the order of the current stream, which must be ours.
            previous = self._cuda.get_current_stream()
            self._stream.use()
            try:
                memory = self._cuda.alloc(nbytes)
            finally:
                previous.use()
        return memory, memory.ptr

    def zero(self, target: int, nbytes: int) -> None:
        """Queue a fill with zeros."""
        with self._current():
            self._runtime.memsetAsync(target, 0, nbytes, 0)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Queue a copy within this GPU."""
        runtime = self._runtime
        with self._current():
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDeviceToDevice, 0)

    def upload(self, target: int, source: int, nbytes: int) -> None:
        """Copy from the host to this GPU."""
        with self._current():
            self._runtime.memcpy(target, source, nbytes, self._runtime.memcpyHostToDevice)

    def download(self, target: int, source: int, nbytes: int) -> None:
        """Copy from this GPU to the host."""
        with self._current():
            self._runtime.memcpy(target, source, nbytes, self._runtime.memcpyDeviceToHost)

    def launch(self, launches: Sequence[Launch]) -> None:
        """Queue the launches, in order."""
        with self._current():
            _launch_on(self._stream, launches)

    def capture(self, launches: Sequence[Launch]) -> Graph:
        """Return a CUDA graph of the launches, without running them or allocating memory."""
        with self._current():
            # The default stream cannot be captured.
            stream = self._cuda.Stream(non_blocking=True)
            stream.begin_capture(self._runtime.streamCaptureModeRelaxed)
            try:
                _launch_on(stream, launches)
            finally:
                graph = stream.end_capture()
        return graph

    def replay(self, graph: Graph) -> None:
        """Queue a graph that `capture` returned."""
        with self._current():
            graph.launch(self._stream)

    def synchronize(self) -> None:
        """Wait for all queued work."""
        with self._current():
            self._runtime.streamSynchronize(0)

    def is_ordered_with(self, stream: int) -> bool:
        """Return whether work on another stream and work on ours wait for each other."""
        with self._current():
            return not self._runtime.streamGetFlags(stream) & self._runtime.streamNonBlocking

    def as_cupy(self, array: object) -> Any:
        """Return a CuPy view of anything that has the CUDA array interface."""
        with self._current():
            return self._cupy.asarray(array)

    def apply(self, function: InPlace, array: object) -> None:
        """Call `function` with a CuPy view of the array and CuPy's FFT module, on our stream."""
        with self._current(), self._stream:
            function(self._cupy.asarray(array), _cufft())


def _launch_on(stream: Any, launches: Sequence[Launch]) -> None:
    for function, grid, block, words in launches:
        # CuPy passes a NumPy array of one element by value.
        function(grid, block, (np.frombuffer(words, f"V{len(words)}"),), stream=stream)
