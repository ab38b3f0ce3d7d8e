"""Walking the floats in an argument, and moving derivatives between them and shadow memory."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from types import MethodType, ModuleType
from typing import Any, Protocol

import numpy as np

from undertow.kernels import CPU, Array, KernelError
from undertow.kernels.extend import (
    ArgumentError,
    Buffer,
    BufferId,
    CuPyArray,
    ExternalArray,
    Member,
    borrow,
    find_use_of_original,
    gpu,
    rebind_functions,
    recording,
    structs,
)


class ShadowMemory(Protocol):
    def __getitem__(self, tag: BufferId, /) -> Buffer: ...


def is_float(leaf: Any) -> bool:
    if isinstance(leaf, Array | ExternalArray):
        return bool(leaf.dtype.kind == "f")
    return isinstance(leaf, float | np.floating)


def map_floats(
    action: Callable[..., Any],
    tree: Any,
    *others: Any,
    path: str,
    rest: Callable[[Any], Any] = lambda leaf: leaf,
    is_leaf: Callable[[Any], bool] = is_float,
    constant_arrays: bool = False,
) -> Any:
    """Rebuild `tree` with `action(path, leaf, *its counterparts in others)` for each float leaf.

    Other leaves, and dataclass fields with `metadata={"constant": True}`, go through `rest`;
    fields that are `"labels"` as well stay as they are. With `constant_arrays`, an `Array` in a
    constant field is a leaf like any other.
    A counterpart of None stands for None all the way down.
    """
    if is_leaf(tree):
        return action(path, tree, *others)
    walk = functools.partial(
        map_floats, action, rest=rest, is_leaf=is_leaf, constant_arrays=constant_arrays
    )
    if not others:  # the commonest arguments of a rule, which is called at every step
        if type(tree) in (int, str):
            return rest(tree)
        if type(tree) is tuple:
            return tuple([walk(member, path=f"{path}[{n}]") for n, member in enumerate(tree)])
    if (members := structs.parts(tree)) is None:
        return rest(_skipped(tree, others, path))
    cls = type(tree)
    # A cached property is worked out again, from the new members.
    stale = {
        n for n in members[0] if isinstance(getattr(cls, str(n), None), functools.cached_property)
    }
    kept = {name: value for name, value in zip(*members, strict=True) if name not in stale}
    counterparts = [_members_like(tuple(kept), other, path) for other in others]
    fields = dataclasses.fields(tree) if dataclasses.is_dataclass(tree) else ()
    constant = {field.name for field in fields if field.metadata.get("constant")}
    labels, mapped = {field.name for field in fields if field.metadata.get("labels")}, {}
    for name, value in kept.items():
        where, matching = structs.member_path(path, cls, name), [c[name] for c in counterparts]
        if name in labels:
            mapped[name] = value
        elif constant_arrays and isinstance(value, Array):
            mapped[name] = action(where, value)
        elif name in constant or getattr(value, "__self__", None) is tree:
            mapped[name] = rest(_skipped(value, (), where))
        else:
            mapped[name] = walk(value, *matching, path=where)
    result = structs.rebuilt(tree, list(mapped), list(mapped.values()))
    for name, value in mapped.items():
        if isinstance(value, MethodType) and value.__self__ is tree:
            object.__setattr__(result, name, MethodType(value.__func__, result))
    return result


def with_own_functions(original: Any, copy: Any, path: str) -> Any:
    """`copy`, once no function in it reads floats of the `original`, whose gradient is wanted."""
    copy, functions = rebind_functions(original, copy)

    def is_lost_unseen(member: Member) -> bool:
        # The use of an `Array` is refused if and when it happens.
        is_copied = is_float(member.value) and member.twin is not member.value
        return is_copied and not isinstance(member.value, Array)

    if name := find_use_of_original(functions, original, copy, is_lost_unseen):
        raise KernelError(
            f"a function in {path} reads `{name}`, which is part of the original, but a copy is "
            "differentiated, so the gradient would be lost; make the function a method, or pass it "
            "the value"
        )
    return copy


def _skipped(leaf: Any, counterparts: Sequence[Any], path: str) -> Any:
    """A leaf that a walk passes over must not carry a derivative."""
    if any(array.buffer.owner and is_float(array) for array in hidden_arrays(leaf)):
        raise ArgumentError(
            f"{path or 'an argument'} holds an active array where its derivative cannot be "
            "followed; hold it in a dataclass, tuple, list or dict, and in no constant field"
        )
    if any(isinstance(other, float) and other for other in counterparts):
        raise ArgumentError(f"{path} is not a float, so it cannot have a derivative")
    return leaf


def hidden_arrays(value: Any, depth: int = 3) -> list[Array]:
    """The `Array`s near the top of any object."""
    if isinstance(value, Array) or not depth or callable(value) or isinstance(value, ModuleType):
        return [value] if isinstance(value, Array) else []
    _, members = structs.parts(value) or ((), getattr(value, "__dict__", {}).values())
    return [array for member in members for array in hidden_arrays(member, depth - 1)]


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
    if not set(its_names) >= set(names) or (
        len(its_names) > len(names) and isinstance(other, dict | tuple | list)
    ):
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
    if isinstance(leaf, ExternalArray):
        return borrow(leaf) if leaf.dtype.isnative else CPU().array(leaf)
    return Array.scalar(CPU(), leaf)


def private_copy(array: Array) -> Array:
    """A copy, halo included, that no recorder sees being made."""
    layout, (start, stop) = array.layout, array.span
    if layout is not layout.packed:
        return array.blank().untracked_fill(array, halo=True)
    copy = Buffer.copy_of(array.buffer, stop - start, array.arch.threads, start)
    return array.with_buffer(copy, -layout.start)


def inactive_copy(leaf: Any) -> Any:
    if isinstance(leaf, Array):
        return private_copy(leaf)
    return leaf.copy() if isinstance(leaf, ExternalArray) else leaf


def like(leaf: Any, cells: Array) -> Any:
    """A copy of `cells`, of the same kind as `leaf`."""
    if isinstance(leaf, Array):
        return private_copy(cells)
    if isinstance(leaf, CuPyArray):
        copy = as_array(leaf).blank().untracked_fill(cells)
        with recording(None):
            return gpu(copy.buffer.backend.device).driver.as_cupy(copy)
    values = cells.untracked_view()
    return np.array(values) if isinstance(leaf, np.ndarray) else type(leaf)(values)


def shadow_of(array: Array, memory: ShadowMemory) -> Array:
    return array.with_buffer(memory[array.buffer.tag], array.offset)


def add_to_shadow(array: Array, memory: ShadowMemory, derivative: Any, path: str) -> None:
    """`derivative` is None, or shaped like the array; if it has the same halo, that counts too."""
    if derivative is None:
        return
    values = as_array(derivative) if isinstance(derivative, CuPyArray) else derivative
    if not isinstance(values, Array):
        values = np.asarray(values)
    elif values.buffer.owner is not None:
        raise values.buffer.owner.outside_use_error()
    if values.shape != array.shape or values.dtype.kind not in "fiub":
        raise ArgumentError(
            f"{path} has the shape {array.shape}, so its derivative must be numbers of that "
            f"shape, not {values.dtype} of shape {values.shape}"
        )
    halo = isinstance(values, Array) and values.halo == array.halo
    shadow_of(array, memory).untracked_fill(values, halo=halo, add=True)
