"""The wrapper around CuPy and NVRTC. Nothing else in the back end needs a GPU.

All work goes to CUDA's legacy default stream, so it runs in order, both with itself and with the
work on CuPy's blocking streams. Events order it with a non-blocking stream whose arrays it uses.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from undertow.kernels.core.errors import DeviceError, KernelError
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


def device_count() -> int:
    """Return the number of GPUs, or raise a `DeviceError` that says why there is none."""
    runtime = _cupy().cuda.runtime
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
    return int(count)


class Driver:
    """The low-level operations on one GPU. Only `upload`, `download` and `synchronize` wait for it.

    Addresses are plain integers. `toolchain` identifies the compiler and its options, for the disk
    cache. Making a driver takes no memory on the GPU, because it creates no context there.
    """

    def __init__(self, device: int) -> None:
        self._cupy = _cupy()
        self._cuda, self._runtime, self._device = self._cupy.cuda, self._cupy.cuda.runtime, device
        self._stream = self._cuda.Stream.null
        # The non-blocking streams on which arrays were borrowed, for as long as those are in use.
        self._joined: weakref.WeakKeyDictionary[object, Any] = weakref.WeakKeyDictionary()
        if device >= (count := device_count()):
            raise DeviceError(f"there is no GPU {device}; the devices are 0 to {count - 1}")
        if _nvrtc().getVersion()[0] > self._runtime.driverGetVersion() // 1000:
            raise DeviceError(f"the NVRTC that CuPy finds is too new for the driver. {_INSTALL}")
        # CuPy's `Device.compute_capability` would create a context.
        self._properties = self._runtime.getDeviceProperties(device)
        capability = 10 * self._properties["major"] + self._properties["minor"]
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

    def describe(self) -> str:
        """Return a line about this GPU and the software that drives it."""
        found = self._properties
        driver, runtime = (
            f"{version // 1000}.{version % 1000 // 10}"
            for version in (self._runtime.driverGetVersion(), self._runtime.runtimeGetVersion())
        )
        return (
            f"{found['name'].decode()}, {found['totalGlobalMem'] / 1e9:.3g} GB, compute capability "
            f"{found['major']}.{found['minor']}; driver for CUDA {driver}, runtime {runtime}, "
            f"NVRTC {'.'.join(map(str, _nvrtc().getVersion()))} for {self._architecture}"
        )

    def _current(self) -> Any:
        """Return a context that makes this GPU current, whichever the caller has chosen in CuPy."""
        return self._cuda.Device(self._device)

    def make_current(self) -> None:
        """Make this GPU the current one of this thread, for CuPy and for MPI."""
        self._runtime.setDevice(self._device)

    @contextmanager
    def _as_current_stream(self) -> Iterator[None]:
        """Make our stream CuPy's current one. Its own `with` would forget an earlier `use()`."""
        with self._current():
            previous = self._cuda.get_current_stream()
            self._stream.use()
            try:
                yield
            finally:
                previous.use()

    def _non_blocking_stream(self) -> Any:
        """Return CuPy's current stream on this GPU if CUDA does not order it with ours."""
        stream = self._cuda.get_current_stream(self._device)
        return stream if stream.ptr and stream.is_non_blocking else None

    def _order(self, first: Any, then: Any) -> None:
        """Make later work on one stream wait for the work so far on another."""
        then.wait_event(first.record(self._cuda.Event(disable_timing=True)))

    def join_current_stream(self, borrower: object) -> None:
        """Keep our work in order with that on CuPy's current stream, while `borrower` lives."""
        if (stream := self._non_blocking_stream()) is not None:
            self._joined[borrower] = stream

    def _in_order(self) -> Any:
        """Return the context in which to queue work that uses memory."""
        return self._between({*self._joined.values()}) if self._joined else self._current()

    @contextmanager
    def _between(self, streams: set[Any]) -> Iterator[None]:
        with self._current():
            for stream in streams:
                self._order(stream, self._stream)
            yield
            for stream in streams:
                self._order(self._stream, stream)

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
        return int(self._properties["totalGlobalMem"])

    def allocate(self, nbytes: int) -> Block:
        """Allocate from CuPy's pool, and return the owner of the memory and its address."""
        # CuPy's pool reuses memory in the order of the current stream, which must be ours.
        with self._as_current_stream():
            memory = self._cuda.alloc(nbytes)
        return memory, memory.ptr

    def allocate_pinned(self, nbytes: int) -> Block:
        """Allocate page-locked memory on the host, and return its owner and its address."""
        with self._current():
            memory = self._cuda.alloc_pinned_memory(nbytes)
        return memory, memory.ptr

    def zero(self, target: int, nbytes: int) -> None:
        """Queue a fill with zeros."""
        with self._in_order():
            self._runtime.memsetAsync(target, 0, nbytes, 0)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Queue a copy within this GPU."""
        runtime = self._runtime
        with self._in_order():
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDeviceToDevice, 0)

    def upload(self, target: int, source: int, nbytes: int) -> None:
        """Copy from the host to this GPU."""
        with self._in_order():
            self._runtime.memcpy(target, source, nbytes, self._runtime.memcpyHostToDevice)

    def upload_pinned(self, target: int, source: int, nbytes: int) -> None:
        """Queue a copy from pinned memory, which must not change until the next wait."""
        runtime = self._runtime
        with self._in_order():
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyHostToDevice, 0)

    def download(self, target: int, source: int, nbytes: int) -> None:
        """Copy from this GPU to the host."""
        with self._in_order():
            self._runtime.memcpy(target, source, nbytes, self._runtime.memcpyDeviceToHost)

    def launch(self, launches: Sequence[Launch]) -> None:
        """Queue the launches, in order."""
        with self._in_order():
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
        with self._in_order():
            graph.launch(self._stream)

    def synchronize(self) -> None:
        """Wait for all queued work."""
        with self._in_order():
            self._runtime.streamSynchronize(0)

    def as_cupy(self, array: Any) -> Any:
        """Return a CuPy view of our memory, which is ready for work on CuPy's current stream."""
        # Given a stream in the interface, CuPy would make the host wait for it.
        interface = array.__cuda_array_interface__ | {"stream": None}
        with self._current():
            if (stream := self._non_blocking_stream()) is not None:
                self._order(self._stream, stream)
            owner = SimpleNamespace(__cuda_array_interface__=interface, array=array)
            return self._cupy.asarray(owner)

    def as_dlpack(self, array: Any, **options: Any) -> Any:
        """Return a DLPack capsule of our memory. `options` are those of `__dlpack__`."""
        # CuPy makes the consumer's stream wait for the current one.
        with self._as_current_stream():
            return self.as_cupy(array).__dlpack__(**options)


def _launch_on(stream: Any, launches: Sequence[Launch]) -> None:
    for function, grid, block, words in launches:
        # CuPy passes a NumPy array of one element by value.
        function(grid, block, (np.frombuffer(words, f"V{len(words)}"),), stream=stream)
