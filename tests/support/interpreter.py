"""Runs generated CPU source in Python in place of numba, which takes seconds for each kernel.

Everything of ours still runs: the compiler, the derivatives, the emitter and the tape.
"""

import ctypes
import functools
import math
import re
import struct

import numpy as np

from undertow.kernels import dispatch
from undertow.kernels.backends.cpu import executable, primitives, rows, tiling
from undertow.kernels.backends.cpu.executable import Executable


def _pointer_to(dtype, region):
    if region == "stack":
        return lambda stack: stack
    cell = np.ctypeslib.as_ctypes_type(dtype)
    return lambda address: ctypes.cast(address, ctypes.POINTER(cell))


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
    "reallocate": lambda stack, nbytes: [*(stack or []), *[None] * (nbytes // 8)],
    "release": lambda stack: None,
    "collides": primitives.collides,
}


@functools.lru_cache(maxsize=256)
def _interpreted(source):
    names = dict(_NAMES)
    source = re.sub(r"^(from|import|@cfunc).*", "", source, flags=re.MULTILINE)
    exec(re.sub(r"~(\w+)", r"invert(\1)", source), names)
    return lambda words, tile: names["run"](memoryview(words).cast("q"), tile)


def interpret_kernels(monkeypatch):
    # Tiny tiles and strips, so that small ranges are cut up as large ones are.
    monkeypatch.setattr(tiling, "_OPERATIONS_PER_TILE", 20)
    monkeypatch.setattr(tiling, "_SHORTEST_ROW", 2)
    monkeypatch.setattr(rows, "STRIP", 3)
    monkeypatch.setattr(executable, "available_threads", lambda: 1)
    monkeypatch.setattr(dispatch, "_traces", {})
    monkeypatch.setattr(Executable, "_run_tile", property(lambda self: _interpreted(self.source)))
