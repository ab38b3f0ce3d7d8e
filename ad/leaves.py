"""Walking the floats in an argument, and moving derivatives between them and shadow memory."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..kernels import CPU, Array, structs
from ..kernels.errors import ArgumentError
from ..kernels.memory import Buffer, Tag, view


class ShadowMemory(Protocol):
    def __getitem__(self, tag: Tag, /) -> Buffer: ...


def is_float(leaf: Any) -> bool:
    if isinstance(leaf, Array | np.ndarray):
        return bool(leaf.dtype.kind == "f")
    return isinstance(leaf, float | np.floating)


def map_floats(
    action: Callable[..., Any],
    tree: Any,
    *others: Any,
    path: str,
    rest: Callable[[Any], Any] = lambda leaf: leaf,
    is_leaf: Callable[[Any], bool] = is_float,
) -> Any:
    """Rebuild `tree` with `action(path, leaf, *its counterparts in others)` for each float leaf.

    Other leaves, and dataclass fields with `metadata={"constant": True}`, go through `rest`.
    A counterpart of None stands for None all the way down.
    """
    if is_leaf(tree):
        return action(path, tree, *others)
    if (members := structs.parts(tree)) is None:
        return rest(tree)
    names, values = members
    counterparts = [_members_like(names, other, path) for other in others]
    fields = dataclasses.fields(tree) if dataclasses.is_dataclass(tree) else ()
    constant = {field.name for field in fields if field.metadata.get("constant")}
    mapped = [
        rest(value)
        if name in constant
        else map_floats(
            action,
            value,
            *(counterpart[name] for counterpart in counterparts),
            path=structs.member_path(path, type(tree), name),
            rest=rest,
            is_leaf=is_leaf,
        )
        for name, value in zip(names, values, strict=True)
    ]
    return structs.rebuilt(tree, names, mapped)


def _members_like(names: tuple[Any, ...], other: Any, path: str) -> dict[Any, Any]:
    if other is None:
        return dict.fromkeys(names)
    its_names, values = structs.parts(other) or ((), ())
    if (
        isinstance(other, tuple | list)
        and len(other) == len(names)
        and not hasattr(other, "_fields")
    ):
        its_names = names
    if set(its_names) != set(names):
        raise ArgumentError(f"{path} has the members {names}, so its derivative needs them too")
    return dict(zip(its_names, values, strict=True))


def float_leaves(tree: Any, path: str) -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    map_floats(lambda *leaf: found.append(leaf), tree, path=path)
    return found


def as_array(leaf: Any) -> Array:
    """An `Array` over a leaf's own memory, or holding its value."""
    if isinstance(leaf, Array):
        return leaf
    if isinstance(leaf, np.ndarray):
        return Array.borrow(leaf) if leaf.dtype.isnative else CPU().array(leaf)
    return Array.scalar(CPU(), leaf)


def private_copy(array: Array) -> Array:
    """A copy, halo included, that no recorder sees being made."""
    return array.blank().initialised(array.cells(halo=True), halo=True)


def like(leaf: Any, cells: NDArray[Any]) -> Any:
    """A new value of the same kind as `leaf`. For an `Array`, `cells` include the halo."""
    if isinstance(leaf, Array):
        return leaf.blank().initialised(cells, halo=True)
    return np.array(cells) if isinstance(leaf, np.ndarray) else type(leaf)(cells)


def shadow_of(array: Array, memory: ShadowMemory, *, halo: bool = True) -> NDArray[Any]:
    return view(memory[array.buffer.tag], array.offset, array.layout, halo=halo)


def add_to_shadow(array: Array, memory: ShadowMemory, derivative: Any, path: str) -> None:
    """`derivative` is None, or shaped like the array; if it has the same halo, that counts too."""
    if derivative is None:
        return
    if isinstance(derivative, Array):
        halo = derivative.halo == array.halo
        values = derivative.to_numpy(halo)
    else:
        halo, values = False, np.asarray(derivative)
    shadow = shadow_of(array, memory, halo=halo)
    if values.shape != shadow.shape or values.dtype.kind not in "fiub":
        raise ArgumentError(
            f"{path} has the shape {array.shape}, so its derivative must be numbers of that "
            f"shape, not {values.dtype} of shape {np.shape(derivative)}"
        )
    with np.errstate(all="ignore"):
        shadow += values
