"""Launches of the kernels in `utility_kernels.cuh`."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels.backends.cuda.codegen.shapes import Shape, shape_for
from undertow.kernels.memory.places import Place

from .driver import Launch
from .modules import Modules, included

CARRIED_BYTES = 1024
_TERMS_PER_THREAD = 64


class Call(NamedTuple):
    """A launch of the kernel `name` in `source`. Its words are two a place, and then `literals`."""

    source: str
    name: str
    shape: Shape
    places: Sequence[Place]
    literals: bytes


@functools.cache
def source() -> str:
    return f"#define CARRIED_WORDS {CARRIED_BYTES // 8}\n{included('utility_kernels.cuh')}"


def copy(target: Place, origin: Place | None, nbytes: int) -> Call:
    """With no `origin`, it writes zeros."""
    literals = struct.pack("2q", origin is not None, nbytes)
    shape = shape_for((nbytes // 32 + 1,))
    return Call(source(), "copy_bytes", shape, (target, origin or target), literals)


def add_up(
    target: Place, parts: Place, dtype: np.dtype[Any], cells: int, count: int
) -> Iterator[Call]:
    """Add `count` consecutive arrays to `target` in stages, in an order that `count` fixes."""
    name = f"fold_{'f' if dtype.kind == 'f' else 'i'}{dtype.itemsize}"
    while True:
        left = -(-count // _TERMS_PER_THREAD)
        literals = struct.pack("3q", cells, count, left)
        yield Call(source(), name, shape_for((left * cells,)), (target, parts), literals)
        if (count := left) == 1:
            return


def writes(modules: Modules, target: int, contents: bytes) -> list[Launch]:
    function, launches = modules.function(source(), "write_bytes"), []
    for start in range(0, len(contents), CARRIED_BYTES):
        piece = contents[start : start + CARRIED_BYTES]
        words = struct.pack(f"2q{CARRIED_BYTES}s", target + start, len(piece), piece)
        launches.append(Launch(function, *shape_for((len(piece),)), words))
    return launches
