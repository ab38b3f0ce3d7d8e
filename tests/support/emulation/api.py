"""The calls of CUDA's runtime and driver, under CuPy's names, refusing what CUDA's manual does."""

import ctypes
import functools
import itertools
import math
import threading
from collections import Counter

from cupy_backends.cuda.api import runtime

from . import memory, modules
from .streams import Stream

CAPACITY = 16 * 10**9
MAX_BLOCK, MAX_GRID = (1024, 1024, 64), (2**31 - 1, 65535, 65535)
MAX_PARAMETER_BYTES = 4096  # on the oldest GPUs that are supported
_INVALID_VALUE, _OUT_OF_MEMORY, _INVALID_DEVICE, _NO_BINARY = 1, 2, 101, 209
_NO_CONTEXT, _INVALID_HANDLE, _NOT_IN_CAPTURE, _JOINS_A_CAPTURE = 201, 400, 900, 906
_ON_DEVICE, _UNREGISTERED = 2, 0  # kinds of memory
_ENDS = {0: (False, False), 1: (True, False), 2: (False, True), 3: (True, True)}  # of a copy

capabilities = []
calls = Counter()  # of "allocate", "upload", "download", "wait", "launch", "capture" and "replay"
contexts = set()  # the GPUs that have been opened
on_device, pinned = memory.Allocations(), memory.Allocations()

_thread = threading.local()
_objects, _handles = {}, itertools.count(1000)
_streams = {}  # by handle, or for a default stream by its GPU and thread


def _require(condition, status):
    if not condition:
        raise runtime.CUDARuntimeError(status)


def _handle_for(value):
    _objects[handle := next(_handles)] = value
    return handle


def _destroy(handle):
    del _objects[handle]


def _outside_capture():
    _require(all(stream.captured is None for stream in [*_streams.values()]), _NOT_IN_CAPTURE)


# Devices


@functools.cache
def _start():
    """Like CUDA, start at the first call. CuPy has been imported by then."""
    import cupy

    # AddressSanitizer sees an overrun only if each array has its own allocation.
    allocate = cupy.cuda.memory._malloc if modules.SANITIZED else cupy.cuda.get_allocator()

    def counted_and_full_of_nans(nbytes):
        calls["allocate"] += 1
        _outside_capture()
        pointer = allocate(nbytes)
        if 0 < nbytes < memory.LARGE:
            pointer.memset_async(255, nbytes)
        return pointer

    cupy.cuda.set_allocator(counted_and_full_of_nans)
    modules.keep_sources(cupy.cuda.nvrtc)


def driverGetVersion():
    return runtime.runtimeGetVersion()


def getDeviceCount():
    _start()
    return len(capabilities)


def getDevice():
    return getattr(_thread, "device", 0)


def setDevice(device):
    _require(0 <= device < len(capabilities), _INVALID_DEVICE)
    _thread.device = device
    _ensure_context()


def _ensure_context():
    _thread.has_context = True
    contexts.add(getDevice())


def deviceGetAttribute(attribute, device):
    return getDeviceProperties(device)[{75: "major", 76: "minor"}[attribute]]


def getDeviceProperties(device):
    major, minor = divmod(capabilities[device], 10)
    return {"name": b"Emulated GPU", "totalGlobalMem": CAPACITY, "major": major, "minor": minor}


# Streams, events and graphs


def _stream(handle):
    if handle > runtime.streamPerThread:
        _require(handle in _streams, _INVALID_HANDLE)
        return _streams[handle]
    _ensure_context()
    key = getDevice(), threading.get_ident() if handle == runtime.streamPerThread else None
    return _streams.get(key) or _streams.setdefault(key, Stream(getDevice()))


def _queue(handle, work=lambda: None, after=()):
    """The legacy stream and the blocking ones wait for each other."""
    if (stream := _stream(handle)).captured is not None:
        return stream.captured.append(work)
    legacy = _streams.get((stream.device, None))
    if stream is legacy:
        others = [s for s in [*_streams.values()] if s.is_blocking and s.device == stream.device]
        _require(all(other.captured is None for other in others), _JOINS_A_CAPTURE)
    else:
        others = [legacy] if legacy and stream.is_blocking else []
    stream.add(work, [*after, *(s.position() for s in others if s.is_busy and s is not stream)])
    stream.limit_backlog()


def _wait(*positions):
    calls["wait"] += 1
    _outside_capture()
    for stream, count in positions:
        stream.run_until(count)


def streamCreateWithPriority(flags, priority):
    _ensure_context()
    _streams[handle := next(_handles)] = Stream(getDevice(), not flags & runtime.streamNonBlocking)
    return handle


def streamDestroy(handle):
    """Its work still runs."""
    if (stream := _streams.pop(handle)).is_busy:
        _streams[object()] = stream


def streamGetFlags(handle):
    return 0 if _stream(handle).is_blocking else runtime.streamNonBlocking


def streamSynchronize(handle):
    _outside_capture()
    _queue(handle)
    _wait(_stream(handle).position())


def deviceSynchronize():
    _wait(*(s.position() for s in [*_streams.values()] if s.device == getDevice()))


def eventCreateWithFlags(flags):
    _ensure_context()
    return _handle_for({"device": getDevice(), "positions": []})


def eventRecord(event, handle):
    _outside_capture()
    _require(_objects[event]["device"] == _stream(handle).device, _INVALID_HANDLE)
    _queue(handle)
    _objects[event]["positions"] = [_stream(handle).position()]


def streamWaitEvent(handle, event):
    _outside_capture()
    _queue(handle, after=_objects[event]["positions"])


def eventSynchronize(event):
    _wait(*_objects[event]["positions"])


def eventQuery(event):
    """A GPU that is asked whether it has finished might have."""
    for stream, count in _objects[event]["positions"]:
        stream.run_until(count)
    return 0


def streamBeginCapture(handle, mode=None):
    calls["capture"] += 1
    _require(handle > runtime.streamLegacy and not streamIsCapturing(handle), _NOT_IN_CAPTURE)
    _stream(handle).captured = []


def streamIsCapturing(handle):
    return _stream(handle).captured is not None


def streamEndCapture(handle):
    stream = _stream(handle)
    work, stream.captured = stream.captured, None
    return _handle_for((stream.device, work))


def graphInstantiate(graph):
    return _handle_for(_objects[graph])


def graphLaunch(graph, handle):
    calls["replay"] += 1
    device, nodes = _objects[graph]
    _require(device == _stream(handle).device, _INVALID_VALUE)
    _queue(handle, lambda: [node() for node in nodes])


eventDestroy = graphDestroy = graphExecDestroy = moduleUnload = _destroy

# Memory


def malloc(nbytes):
    _outside_capture()
    _ensure_context()
    _require(nbytes <= CAPACITY, _OUT_OF_MEMORY)
    return on_device.add(nbytes, getDevice())


def hostAlloc(nbytes, flags):
    calls["allocate"] += 1
    _outside_capture()
    _ensure_context()
    return pinned.add(nbytes)


def _release(allocations, address):
    """This waits on a GPU. Here a finaliser may call it in the midst of work, so it cannot."""
    calls["wait"] += 1
    block = allocations.remove(address)
    for stream in [*_streams.values()]:
        if stream.is_busy:
            stream.add(lambda: block)


free, freeHost = functools.partial(_release, on_device), functools.partial(_release, pinned)


def pointerGetAttributes(address):
    device = memory.device_of(address) if on_device.contain(address) else -2
    return runtime.PointerAttributes(device, address, 0, pointerGetMemoryType(address))


def pointerGetMemoryType(address):
    return _ON_DEVICE if on_device.contain(address) else _UNREGISTERED


def _checked(address, nbytes, is_on_device):
    if is_on_device:
        _require(on_device.contain(address, nbytes), _INVALID_VALUE)
    else:
        _require(memory.device_of(address) < 0, _INVALID_VALUE)
    return memory.unmarked(address)


def memsetAsync(target, value, nbytes, handle):
    _require(memory.device_of(target) == _stream(handle).device, _INVALID_VALUE)
    _queue(handle, functools.partial(ctypes.memset, _checked(target, nbytes, True), value, nbytes))


def memcpyAsync(target, source, nbytes, kind, handle):
    ends = _ENDS.get(kind) or [memory.device_of(address) >= 0 for address in (target, source)]
    to, start = _checked(target, nbytes, ends[0]), _checked(source, nbytes, ends[1])
    _require(abs(to - start) >= nbytes, _INVALID_VALUE)
    if ends[0] != ends[1]:
        calls["upload" if ends[0] else "download"] += 1
    # Only pinned memory is read or written after the call returns.
    if not (ends[1] or pinned.contain(source, nbytes)):
        _outside_capture()
        start = ctypes.string_at(start, nbytes)
    _queue(handle, functools.partial(ctypes.memmove, to, start, nbytes))
    if not (ends[0] or pinned.contain(target, nbytes)):
        streamSynchronize(handle)


def memcpy(target, source, nbytes, kind):
    _outside_capture()
    memcpyAsync(target, source, nbytes, kind, 0)
    is_within_a_device = min(map(memory.device_of, (target, source))) >= 0
    if _stream(0).is_busy and not is_within_a_device:
        streamSynchronize(0)


# Kernels


def _require_context(device):
    """Unlike the runtime, the driver does not give a new thread a context."""
    _require(getattr(_thread, "has_context", False), _NO_CONTEXT)
    _require(device == getDevice(), _INVALID_HANDLE)


def moduleLoadData(image):
    _outside_capture()
    _require_context(getDevice())
    module = modules.Module(image, getDevice())
    _require(module.capability == capabilities[getDevice()], _NO_BINARY)
    if module.capability != modules.QUICK_CAPABILITY:
        _require(module.cubin.startswith(b"\x7fELF"), _NO_BINARY)
    return _handle_for(module)


def moduleGetFunction(module, name):
    _outside_capture()
    _require_context(_objects[module].device)
    return _handle_for(modules.Kernel(_objects[module], name))


def launchKernel(function, *arguments):
    calls["launch"] += 1
    kernel, (*shape, shared_bytes, handle, parameters, _) = _objects[function], arguments
    _require_context(kernel.device)
    _require(_stream(handle).device == kernel.device, _INVALID_HANDLE)
    fits = all(0 < n <= most for n, most in zip(shape, MAX_GRID + MAX_BLOCK, strict=True))
    fits &= math.prod(shape[3:]) <= kernel.max_threads and not shared_bytes
    _require(fits and kernel.parameter_bytes <= MAX_PARAMETER_BYTES, _INVALID_VALUE)
    words = ctypes.string_at(ctypes.c_void_p.from_address(parameters).value, kernel.parameter_bytes)
    _queue(handle, functools.partial(kernel.run, shape, words))
