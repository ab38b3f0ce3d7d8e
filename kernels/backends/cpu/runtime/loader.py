"""Loading machine code into the process, from the disk cache or from the compiler."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

from undertow.kernels.backends import cache as disk_cache

from .limits import available_threads


class _Loader:
    """The code that this process has loaded, and the code that its workers are compiling."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm

        from . import machine_code

        self._llvm, self._compiler = llvm, machine_code
        # Changing how IR is compiled, or the compiled runtime, invalidates the cache.
        own_source = Path(machine_code.__file__).read_text("utf-8")
        self._toolchain = disk_cache.digest(own_source, machine_code.toolchain())
        machine = machine_code.new_target_machine(machine_code.host())
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        if sys.platform == "win32":  # whose C library has this function only under another name
            llvm.add_symbol("hypotf", address_of_function(ctypes.cdll.ucrtbase._hypotf))
        self._loaded: set[str] = set()
        self.forget_workers()

    def forget_workers(self) -> None:
        """Start with no workers, as a forked child must."""
        self._workers: Any = None
        self._pending: dict[str, tuple[Callable[[], bytes], Future[bytes | None]]] = {}

    def _job(self, source: str) -> tuple[str, Callable[[], bytes]]:
        """Return the symbol for a kernel, or the prefix for the runtime, and how to compile it."""
        symbol = f"undertow_{disk_cache.digest(source, self._toolchain)}"
        if source is _runtime_source():
            return symbol, partial(self._compiler.compile_runtime, symbol)
        return symbol, partial(self._compiler.compile_kernel, source, symbol)

    def compile_ahead(self, source: str, threads: int | None) -> None:
        """Have a worker compile a source, unless it is cached or there is no core to spare."""
        symbol, job = self._job(source)
        if symbol in self._loaded or symbol in self._pending:
            return
        workers = min(threads or _cores(), _cores()) - 1
        if workers and not disk_cache.contains(source, self._toolchain):
            from .workers import Workers

            self._workers = self._workers or Workers()
            self._pending[symbol] = job, self._workers.submit(job, workers)

    def is_compiling(self, source: str) -> bool:
        """Return whether a worker has yet to finish with a source."""
        pending = self._pending and self._pending.get(self._job(source)[0])
        return bool(pending and not pending[1].done())

    def address(self, source: str, entry_point: str = "") -> int:
        """Return the address of a function, after loading its source's code if need be."""
        symbol, _ = self._job(source)
        if symbol not in self._loaded:
            code = disk_cache.load_binary(source, self._toolchain, self._build)
            self._engine.add_object_file(self._llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self._loaded.add(symbol)
            self._pending.pop(symbol, None)
        return int(self._engine.get_function_address(symbol + entry_point))

    def _build(self, source: str) -> bytes:
        symbol, job = self._job(source)
        if source is not _runtime_source():  # which nearly every run needs, and takes the longest
            self.compile_ahead(_runtime_source(), None)
        if symbol not in self._pending or (future := self._pending[symbol][1]).cancel():
            return job()
        # While a worker finishes this job, take over those that no worker has begun.
        for other, (other_job, waiting) in reversed(self._pending.items()):
            if not future.done() and waiting.cancel():
                finished: Future[bytes | None] = Future()
                finished.set_result(other_job())
                self._pending[other] = other_job, finished
        return future.result() or job()


_loader = cache(_Loader)
_cores = cache(available_threads)
_lock = threading.RLock()


def _after_fork() -> None:
    if _loader.cache_info().currsize:
        _loader().forget_workers()
    _lock.release()


if hasattr(os, "register_at_fork"):
    # A child must not inherit a compilation that another thread was halfway through.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork
    )


@cache
def _runtime_source() -> str:
    files = sorted((Path(__file__).parents[1] / "native").glob("*.py"))
    return "".join(file.read_text("utf-8") for file in files)


def kernel_address(llvm: str) -> int:
    """Return the address of the function `run` in some LLVM IR, which is compiled if need be."""
    with _lock:
        return _loader().address(llvm)


@cache
def runtime_address(name: str) -> int:
    """Return the address of an entry point of `cpu.native`."""
    with _lock:
        return _loader().address(_runtime_source(), name)


def is_runtime_compiling() -> bool:
    """Return whether `runtime_address` would wait for a worker, as it may on a first run."""
    return not runtime_address.cache_info().currsize and _loader().is_compiling(_runtime_source())


def compile_ahead(llvm: str, threads: int | None) -> None:
    """Start compiling a kernel in the background, if `threads` leaves a core to spare."""
    with _lock:
        _loader().compile_ahead(llvm, threads)


def address_of_function(function: Any) -> int:
    """Return the address of a function of a C library."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def callable_at(address: int) -> Callable[..., int]:
    """Return a function that calls compiled code with `bytes` and `c_int64` arguments.

    Their types are not declared, which would slow each call by a third.
    """
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int64)(address)
    function.argtypes = None
    return cast(Callable[..., int], function)
