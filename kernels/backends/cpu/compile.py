"""Generated source -> a function that can be called by address."""

from __future__ import annotations

import ctypes
import gc
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, cast

from .. import cache as disk_cache

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child must not inherit a compilation that another thread was halfway through.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _toolchain() -> str:
    import llvmlite.binding
    import numba
    import numpy

    primitives = hashlib.sha256(Path(__file__).with_name("primitives.py").read_bytes()).hexdigest()
    target = llvmlite.binding.get_process_triple(), llvmlite.binding.get_host_cpu_name()
    versions = sys.version, numba.__version__, llvmlite.__version__, numpy.__version__
    return repr((primitives, target, versions))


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


def compiled(source: str) -> Any:
    """The `cfunc` named `run` in `source`, from the cache if it is there."""
    with _lock, _without_collection():
        module, is_new = disk_cache.load_module(source, _toolchain())
        if is_new:
            disk_cache.statistics["loaded" if module.run.cache_hits else "compiled"] += 1
        return module.run


def callable_at(address: int) -> Callable[..., int]:
    """It takes `bytes` and `c_int64`s. Declaring that would slow each call by a third."""
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int64)(address)
    function.argtypes = None
    return cast(Callable[..., int], function)
