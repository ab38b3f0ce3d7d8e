"""The tape's entries for rules: one that replays the call, and one that reverses it."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from undertow.ad.runtime.context import GradientError
from undertow.ad.runtime.entries import Shadows
from undertow.ad.runtime.leaves import (
    ShadowMemory,
    add_to_shadow,
    map_floats,
    private_copy,
    shadow_of,
)
from undertow.kernels import Array
from undertow.kernels.extend import Buffer, ExternalArray, Footprint, FrozenBuffer, Source


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, Array | ExternalArray)


def arrays_in(tree: Any) -> list[Array]:
    found: list[Any] = []
    map_floats(lambda _, leaf: found.append(leaf), tree, path="args", is_leaf=is_array)
    return [leaf for leaf in found if isinstance(leaf, Array)]


def _as_it_is_now(leaf: Any) -> Any:
    """A plain object may be changed before the reverse sweep reads it."""
    is_plain = hasattr(leaf, "__dict__") and not (callable(leaf) or isinstance(leaf, ModuleType))
    return copy.copy(leaf) if is_plain else leaf


class Operands:
    """A rule's arguments or results, with their `Array`s reduced to names that hold no memory."""

    def __init__(self, tree: Any) -> None:
        self.arrays: list[Array] = []
        self._tree = map_floats(self._name, tree, path="args", is_leaf=is_array, rest=_as_it_is_now)

    def _name(self, _: str, leaf: Any) -> Any:
        if not isinstance(leaf, Array):
            return leaf.copy()
        hollow = leaf.with_buffer(leaf.buffer.placeholder(), leaf.offset)
        self.arrays.append(hollow)
        return hollow

    def load(self, sources: Sequence[Source]) -> Any:
        """The tree, with private copies of its arrays."""
        remaining = iter(sources)

        def fill(_: str, leaf: Any) -> Any:
            return _copy_from(next(remaining), leaf) if isinstance(leaf, Array) else leaf.copy()

        return map_floats(fill, self._tree, path="", is_leaf=is_array)

    def load_shadows(self, memory: ShadowMemory, sources: Sequence[Source]) -> Any:
        """The same, with the shadow in the place of each float array."""
        pairs = zip(self.arrays, sources, strict=True)
        return self.load([memory[a.buffer.tag] if a.dtype.kind == "f" else s for a, s in pairs])

    def store(self, buffers: Sequence[Any], tree: Any) -> None:
        for array, buffer, new in zip(self.arrays, buffers, arrays_in(tree), strict=True):
            array.with_buffer(buffer, array.offset).untracked_fill(new, halo=True)

    def store_shadows(self, memory: ShadowMemory, tree: Any) -> None:
        for array, new in zip(self.arrays, arrays_in(tree), strict=True):
            if array.dtype.kind == "f":
                shadow_of(array, memory).untracked_fill(new, halo=True)

    def add_to_shadows(self, memory: ShadowMemory, derivatives: Any, path: str) -> None:
        def add(where: str, leaf: Any, derivative: Any) -> None:
            if isinstance(leaf, Array):
                add_to_shadow(leaf, memory, derivative, where)

        map_floats(add, self._tree, derivatives, path=path)


def _copy_from(source: Source, hollow: Array) -> Array:
    start, stop = hollow.span
    span = Buffer(source.storage, source.address + start, stop - start, source.backend)
    return private_copy(hollow.with_buffer(span, hollow.offset - start))


def checksum(tree: Any) -> list[int]:
    views = (array.untracked_view(halo=True) for array in arrays_in(tree))
    return [zlib.crc32(np.ascontiguousarray(view).data) for view in views]


class OpaqueEntry:
    """It reads the whole of some arrays, and replaces the whole of others."""

    reads_in_reverse, runs_to_keep = True, False

    def __init__(self, read: list[Array], written: list[Array]) -> None:
        arrays = read + written
        self.tags = tuple(array.buffer.tag for array in arrays)
        self.offsets = tuple(array.offset for array in arrays)
        self.layouts = [array.layout for array in arrays]
        self.writes = range(len(read), len(arrays))
        self.footprints = [Footprint(reads=(array.layout.limits,)) for array in read]
        self.footprints += [Footprint(overwrites=(array.layout.limits,)) for array in written]

    def run(self, sources: Sequence[Source], kept: Any = None, only_to_keep: bool = False) -> None:
        pass

    def keep(self, sources: Sequence[Source]) -> list[FrozenBuffer] | None:
        return None

    def reverse(self, kept: list[FrozenBuffer], shadows: Shadows) -> None:
        pass


@dataclass(eq=False)
class RuleCall(OpaqueEntry):
    """Stores `function(inputs)` in `outputs`."""

    name: str
    function: Callable[[Any], Any]
    inputs: Operands
    outputs: Operands
    expected: list[int]
    runs_to_keep: bool = False  # as it must if other ranks take part

    def __post_init__(self) -> None:
        super().__init__(self.inputs.arrays, self.outputs.arrays)

    def run(self, sources: Sequence[Source], kept: Any = None, only_to_keep: bool = False) -> None:
        result = self.function(self.inputs.load(sources[: self.writes.start]))
        if checksum(result) != self.expected:
            raise GradientError(
                f"the rule `{self.name}` gave another result when it was replayed; pass all its "
                "state, a warm start too, as arguments"
            )
        self.outputs.store(sources[self.writes.start :], result)


@dataclass(eq=False)
class RuleAdjoint(OpaqueEntry):
    """Keeps its operands, and calls `pull_back(their sources, shadows)` going backward."""

    operands: list[Array]
    pull_back: Callable[[Sequence[Source], Shadows], None]

    def __post_init__(self) -> None:
        super().__init__(self.operands, [])

    def keep(self, sources: Sequence[Source]) -> list[FrozenBuffer]:
        return [s.freeze(*array.span) for array, s in zip(self.operands, sources, strict=True)]

    def reverse(self, kept: list[FrozenBuffer], shadows: Shadows) -> None:
        self.pull_back(kept, shadows)
