"""Generated source -> a function that can be called by address."""

from __future__ import annotations

import ctypes
import gc
import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from undertow.kernels.backends import cache as disk_cache

_libraries: dict[str, tuple[Any, str]] = {}  # by source: the loaded code, and its symbol
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child must not inherit a compilation that another thread was halfway through.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _codegen() -> Any:
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()  # registers the symbols that compiled code may call
    return cpu_target.target_context.codegen()


@cache
def _toolchain() -> str:
    import llvmlite
    import numba
    import numpy

    primitives = hashlib.sha256(
        (Path(__file__).parents[1] / "codegen" / "primitives.py").read_bytes()
    ).hexdigest()
    versions = sys.version, numba.__version__, llvmlite.__version__, numpy.__version__
    return repr((primitives, _codegen().magic_tuple(), versions))


@contextmanager
def _without_collection() -> Iterator[None]:
    """numba makes so many objects that looking for garbage would take a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_cfunc(source: str) -> Any:
    """The numba `cfunc` named `run` in `source`, compiled now."""
    # numba builds its symbols from the module's name, so each source needs its own.
    name = f"undertow_kernel_{disk_cache.digest(source, _toolchain())}"
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, f"<{name}>", "exec"), vars(module))
    return module.run


def address_of(source: str) -> int:
    """The address of that function's machine code, which comes from the cache if it is there."""

    def build(source: str) -> bytes:
        run = compile_cfunc(source)
        _libraries[source] = run._library, run.native_name
        return pickle.dumps((run._library.serialize_using_object_code(), run.native_name))

    from numba.core.compiler_lock import global_compiler_lock

    with _lock, global_compiler_lock, _without_collection():
        if source not in _libraries:
            binary = disk_cache.load_binary(source, _toolchain(), build)
            if source not in _libraries:
                state, symbol = pickle.loads(binary)
                _libraries[source] = _codegen().unserialize_library(state), symbol
        library, symbol = _libraries[source]
        return int(library.get_pointer_to_function(symbol))


def callable_at(address: int) -> Callable[..., int]:
    """It takes `bytes` and `c_int64`s. Declaring that would slow each call by a third."""
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int64)(address)
    function.argtypes = None
    return cast(Callable[..., int], function)
