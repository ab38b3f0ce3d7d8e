"""Launching the hand-written kernels in `utility_kernels.cuh`, which copy and sum memory."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from undertow.kernels.backends.cuda.codegen.shapes import LaunchShape, launch_shape
from undertow.kernels.memory.places import Place

from .driver import Launch
from .modules import ModuleCache, read_header

MAX_INLINE_BYTES = 1024  # the most data that one launch of `write_bytes` takes as a parameter
_TERMS_PER_THREAD = 64  # in each stage of `sum_arrays`


class KernelCall(NamedTuple):
    """A launch of the kernel `name` in `source`, whose addresses are not yet known.

    Its parameters are two words for each of the `places`, followed by the packed `literals`.
    """

    source: str
    name: str
    shape: LaunchShape
    places: Sequence[Place]
    literals: bytes


@functools.cache
def source() -> str:
    """Return the CUDA C of the utility kernels."""
    return f"#define MAX_INLINE_WORDS {MAX_INLINE_BYTES // 8}\n{read_header('utility_kernels.cuh')}"


def copy(target: Place, origin: Place | None, nbytes: int) -> KernelCall:
    """Return a call that copies from `origin` to `target`, or writes zeros if `origin` is None."""
    literals = struct.pack("2q", origin is not None, nbytes)
    shape = launch_shape((nbytes // 32 + 1,))
    return KernelCall(source(), "copy_bytes", shape, (target, origin or target), literals)


def sum_arrays(
    target: Place, arrays: Place, dtype: np.dtype[Any], cells: int, count: int
) -> Iterator[KernelCall]:
    """Yield the calls that add `count` consecutive arrays of `cells` elements to `target`.

    This is a tree reduction, which overwrites the arrays. Its order depends only on `count`, so the
    result has the same bits every time.
    """
    name = f"sum_{'f' if dtype.kind == 'f' else 'i'}{dtype.itemsize}"
    while True:
        remaining = -(-count // _TERMS_PER_THREAD)
        literals = struct.pack("3q", cells, count, remaining)
        yield KernelCall(
            source(), name, launch_shape((remaining * cells,)), (target, arrays), literals
        )
        if (count := remaining) == 1:
            return


def write_bytes(modules: ModuleCache, target: int, contents: bytes) -> list[Launch]:
    """Return launches that write `contents` at `target`, passing the bytes as their parameters."""
    function, launches = modules.function(source(), "write_bytes"), []
    for start in range(0, len(contents), MAX_INLINE_BYTES):
        piece = contents[start : start + MAX_INLINE_BYTES]
        words = struct.pack(f"2q{MAX_INLINE_BYTES}s", target + start, len(piece), piece)
        launches.append(Launch(function, *launch_shape((len(piece),)), words))
    return launches
