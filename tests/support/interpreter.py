"""Runs generated CPU source in Python in place of numba, which takes seconds for each kernel.

Everything of ours still runs: the compiler, the derivatives, the emitter and the tape.
"""

import ctypes
import functools
import math
import re
import struct

import numpy as np

from undertow.kernels.backends.cpu.codegen import blocks, primitives, rows, tiling
from undertow.kernels.backends.cpu.runtime import threads
from undertow.kernels.backends.cpu.runtime.executable import Executable
from undertow.kernels.compiler.passes import staging
from undertow.kernels.runtime import dispatch


def _pointer_to(dtype, region):
    cell = np.ctypeslib.as_ctypes_type(dtype)
    return lambda address: ctypes.cast(address, ctypes.POINTER(cell))


_allocations = {}


def _reallocate(address, nbytes):
    memory = np.full(nbytes, 255, np.uint8)  # NaN, as a float
    old = _allocations.pop(address, memory[:0])
    memory[: old.size] = old
    _allocations[memory.ctypes.data] = memory
    return memory.ctypes.data


def _row_or(exists, pointer, row, other, by):
    cells, start = (pointer, row) if exists else (other, by)
    return type("Row", (), {"__getitem__": lambda _, n: cells[start + n]})()


_NAMES = {
    "math": math,
    "np": np,
    "boolean": bool,
    "int64": int,
    "float64": float,
    "pointer_to": _pointer_to,
    # NaN shows up any cell of a row that is read before it is written.
    "stack_row": lambda dtype, length: lambda: [math.nan] * length,
    "select": lambda condition, a, b: a if condition else b,
    "invert": lambda x: not x if isinstance(x, bool) else ~x,
    "pick_min": min,
    "pick_max": max,
    "add_in_any_order": lambda a, b: a + b,
    "from_bits": lambda word: struct.unpack("d", struct.pack("q", word))[0],
    "to_bits": lambda number: struct.unpack("q", struct.pack("d", number))[0],
    "reallocate": _reallocate,
    "release": lambda address: _allocations.pop(address, None),
    "in_part": lambda pointer, part: pointer,
    "row_or": _row_or,
    "fence": lambda: None,
    "collides": primitives.collides,
}


_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64)


@functools.lru_cache(maxsize=256)
def _interpreted(source):
    names = dict(_NAMES)
    source = re.sub(r"^(from|import|@cfunc).*", "", source, flags=re.MULTILINE)
    exec(re.sub(r"~(\w+)", r"invert(\1)", source), names)
    return names["run"]


def _address(executable):
    """Scripts call kernels by address, so each is made a C callback."""
    if "callback" not in vars(executable):
        executable.callback = _KERNEL(_interpreted(executable.source))
    return ctypes.cast(executable.callback, ctypes.c_void_p).value


def _run_tile(executable):
    return lambda words, tile: _interpreted(executable.source)(memoryview(words).cast("q"), 0)


def interpret_kernels(monkeypatch):
    # Tiny tiles and strips, so that small ranges are cut up as large ones are.
    monkeypatch.setattr(tiling, "_OPERATIONS_PER_TILE", 20)
    monkeypatch.setattr(tiling, "_SHORTEST_ROW", 2)
    monkeypatch.setattr(tiling, "_THINNEST_STAGED_TILE", 1)
    monkeypatch.setattr(staging, "_MIN_SAVING", 1)
    monkeypatch.setattr(staging, "_MIN_FRACTION_SAVED", -math.inf)
    monkeypatch.setattr(blocks, "_LONGEST_ROW", 3)
    monkeypatch.setattr(blocks, "_ROWS", 2)
    monkeypatch.setattr(rows, "STRIP", 3)
    monkeypatch.setattr(threads.Pool, "board", lambda threads: 0)
    monkeypatch.setattr(dispatch, "_traces", {})
    monkeypatch.setattr(dispatch, "_fast_paths", {})
    monkeypatch.setattr(Executable, "_address", property(_address))
    monkeypatch.setattr(Executable, "_run_tile", property(_run_tile))
