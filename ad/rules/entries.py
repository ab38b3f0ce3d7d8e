"""The tape's entries for rules: one that replays the call, and one that reverses it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from undertow.ad.runtime.context import GradientError
from undertow.ad.runtime.entries import OpaqueEntry, Residuals
from undertow.ad.runtime.leaves import is_array, private_copy
from undertow.ad.runtime.shadows import ShadowMemory, Shadows, add_to_shadow, shadow_of
from undertow.ad.runtime.trees import arrays_in, map_floats, map_instances
from undertow.kernels import Array
from undertow.kernels.extend import ArrayTree, Buffer, Source

from .fingerprints import Fingerprint


def _copy_if_mutable(leaf: Any) -> Any:
    """Copy a plain object, because it may be changed before the reverse sweep reads it."""
    is_plain = hasattr(leaf, "__dict__") and not (callable(leaf) or isinstance(leaf, ModuleType))
    return copy.copy(leaf) if is_plain else leaf


class Operands:
    """A rule's arguments or results, with placeholders that hold no memory for their arrays."""

    def __init__(self, tree: ArrayTree) -> None:
        self.arrays: list[Array] = []
        self._tree = map_floats(
            self._to_placeholder, tree, path="args", is_leaf=is_array, rest=_copy_if_mutable
        )

    def _to_placeholder(self, _: str, leaf: Any) -> Any:
        if not isinstance(leaf, Array):
            return leaf.copy()
        placeholder = leaf.with_buffer(leaf.buffer.placeholder(), leaf.offset)
        self.arrays.append(placeholder)
        return placeholder

    def load(self, sources: Sequence[Source]) -> ArrayTree:
        """Return the tree, with a private copy from `sources` in place of each placeholder."""
        remaining = iter(sources)

        def fill(_: str, leaf: Any) -> Any:
            is_ours = isinstance(leaf, Array)
            return private_copy(_view_of(next(remaining), leaf)) if is_ours else leaf.copy()

        return map_floats(fill, self._tree, path="", is_leaf=is_array)

    def view(self, sources: Sequence[Source]) -> list[Array]:
        """Return the arrays as they are in `sources`, to be read at once."""
        return [_view_of(*pair) for pair in zip(sources, self.arrays, strict=True)]

    def on(self, buffers: Sequence[Buffer]) -> ArrayTree:
        """Return the tree, with views of `buffers` in place of its placeholders."""
        remaining = iter(buffers)
        return map_instances(lambda a: a.with_buffer(next(remaining), a.offset), self._tree, Array)

    def load_shadows(self, memory: ShadowMemory, sources: Sequence[Source]) -> ArrayTree:
        """Return the tree as `load` does, but with a copy of the shadow of each float array."""
        pairs = zip(self.arrays, sources, strict=True)
        return self.load([memory[a.buffer.tag] if a.dtype.kind == "f" else s for a, s in pairs])

    def store(self, buffers: Sequence[Any], tree: ArrayTree) -> None:
        """Copy the arrays of `tree` to `buffers`."""
        for array, buffer, new in zip(self.arrays, buffers, arrays_in(tree), strict=True):
            array.with_buffer(buffer, array.offset).untracked_fill(new, halo=True)

    def store_shadows(self, memory: ShadowMemory, tree: ArrayTree) -> None:
        """Overwrite the shadows of the float arrays with the arrays of `tree`."""
        for array, new in zip(self.arrays, arrays_in(tree), strict=True):
            if array.dtype.kind == "f":
                shadow_of(array, memory).untracked_fill(new, halo=True)

    def add_to_shadows(self, memory: ShadowMemory, derivatives: ArrayTree, path: str) -> None:
        """Add a tree of derivatives to the shadows. `path` names the tree in messages."""

        def add(where: str, leaf: Any, derivative: Any) -> None:
            if isinstance(leaf, Array):
                add_to_shadow(leaf, memory, derivative, where)

        map_floats(add, self._tree, derivatives, path=path)


def _view_of(source: Source, placeholder: Array) -> Array:
    start, stop = placeholder.span
    span = Buffer(source.storage, source.address + start, stop - start, source.backend)
    return placeholder.with_buffer(span, placeholder.offset - start)


@dataclass(eq=False)
class RuleCallEntry(OpaqueEntry):
    """The `Entry` that replays a rule, by storing `function(inputs)` in `outputs`."""

    name: str
    function: Callable[[ArrayTree], ArrayTree]
    inputs: Operands
    outputs: Operands
    expected: Fingerprint
    must_run_to_save: bool = False  # True if other ranks take part, because they wait for this one

    def __post_init__(self) -> None:
        super().__init__(self.inputs.arrays, self.outputs.arrays)

    def run(
        self,
        sources: Sequence[Source],
        residuals: Residuals | None = None,
        only_to_save: bool = False,
    ) -> None:
        """Call the rule again, and check that it gives the `expected` result."""
        given = sources[: self.writes.start]
        result = self.function(self.inputs.load(given))
        if not self.expected.matches(self.inputs.view(given), result):
            raise GradientError(
                f"the rule `{self.name}` gave another result when it was replayed; pass all its "
                "state, a warm start too, as arguments"
            )
        self.outputs.store(sources[self.writes.start :], result)


@dataclass(eq=False)
class RuleAdjointEntry(OpaqueEntry):
    """The `Entry` that reverses a rule, by calling `pull_back(saved operands, shadows)`."""

    operands: list[Array]
    pull_back: Callable[[Sequence[Source], Shadows], None]

    def __post_init__(self) -> None:
        super().__init__(self.operands, [])
        self.reads_in_reverse = bool(self.operands)

    def save_residuals(self, sources: Sequence[Source]) -> Residuals:
        """Freeze every operand."""
        return [s.freeze(*array.span) for array, s in zip(self.operands, sources, strict=True)]

    def reverse(self, residuals: Residuals, shadows: Shadows) -> None:
        """Call the rule's reverse."""
        self.pull_back(residuals, shadows)
