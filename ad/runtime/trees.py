"""Mapping over the floats in nested arguments, which JAX calls pytrees.

`kernels.core.structs` defines what a struct is, and how to take one apart and rebuild it.
`map_floats` adds the rules that only derivatives need, such as constant fields. The rest of `ad`
walks arguments only through this module.
"""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Callable, Sequence
from types import MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np

from undertow.kernels import Array, KernelError
from undertow.kernels.extend import (
    ArgumentError,
    ArrayTree,
    ExternalArray,
    Member,
    find_use_of_original,
    rebind_functions,
    structs,
)

from .leaves import is_array, is_float

_T = TypeVar("_T")


def map_floats(
    action: Callable[..., Any],
    tree: ArrayTree,
    *others: ArrayTree,
    path: str,
    rest: Callable[[Any], Any] = lambda leaf: leaf,
    is_leaf: Callable[[Any], bool] = is_float,
    constant_arrays: bool = False,
) -> ArrayTree:
    """Rebuild a tree, with `action(path, leaf, *counterparts)` in place of each float leaf.

    A rebuilt struct loses its cached properties, and its own bound methods are bound to the copy.

    Parameters
    ----------
    action : callable
        Returns the replacement for a leaf.
    tree : ArrayTree
        The tree to walk.
    *others : ArrayTree
        Trees of the same structure, such as derivatives, which supply the counterparts. None in
        place of a struct stands for None at each of its leaves.
    path : str
        The name of `tree` in messages. A leaf's path extends it, as in "argument 0.drag".
    rest : callable, optional
        Returns the replacement for any other leaf, and for the whole of a dataclass field with
        `metadata={"constant": True}`. By default they are unchanged. A field with
        `metadata={"labels": True}` is always unchanged.
    is_leaf : callable, default is_float
        Selects the leaves that `action` is applied to.
    constant_arrays : bool, default False
        Also apply `action` to an `Array` that is the value of a constant field.

    Raises
    ------
    ArgumentError
        If a part that is skipped holds an active array, or `others` have another structure.
    """
    if is_leaf(tree):
        return action(path, tree, *others)
    walk = functools.partial(
        map_floats, action, rest=rest, is_leaf=is_leaf, constant_arrays=constant_arrays
    )
    if not others:  # a fast path for the usual arguments of a rule, which runs at every step
        if type(tree) in (int, str):
            return rest(tree)
        if type(tree) is tuple:
            return tuple([walk(member, path=f"{path}[{n}]") for n, member in enumerate(tree)])
    if (members := structs.parts(tree)) is None:
        return rest(_require_no_derivative(tree, others, path))
    cls = type(tree)
    # Cached properties are dropped, so that they are computed again from the new members.
    stale = {
        n for n in members[0] if isinstance(getattr(cls, str(n), None), functools.cached_property)
    }
    residuals = {name: value for name, value in zip(*members, strict=True) if name not in stale}
    counterparts = [_members_like(tuple(residuals), other, path) for other in others]
    fields = dataclasses.fields(tree) if dataclasses.is_dataclass(tree) else ()
    constant = {field.name for field in fields if field.metadata.get("constant")}
    labels, mapped = {field.name for field in fields if field.metadata.get("labels")}, {}
    for name, value in residuals.items():
        where, matching = structs.member_path(path, cls, name), [c[name] for c in counterparts]
        if name in labels:
            mapped[name] = value
        elif constant_arrays and isinstance(value, Array):
            mapped[name] = action(where, value)
        elif name in constant or getattr(value, "__self__", None) is tree:
            mapped[name] = rest(_require_no_derivative(value, (), where))
        else:
            mapped[name] = walk(value, *matching, path=where)
    result = structs.rebuilt(tree, list(mapped), list(mapped.values()))
    for name, value in mapped.items():
        if isinstance(value, MethodType) and value.__self__ is tree:
            object.__setattr__(result, name, MethodType(value.__func__, result))
    return result


def map_instances(
    action: Callable[[_T], Any],
    tree: ArrayTree,
    cls: type[_T],
    rest: Callable[[Any], Any] = lambda leaf: leaf,
) -> ArrayTree:
    """Like `map_floats`, but apply `action(leaf)` to the leaves of class `cls`."""
    return map_floats(
        lambda _, leaf: action(leaf), tree, path="", rest=rest, is_leaf=lambda x: isinstance(x, cls)
    )


def to_none(_: object) -> None:
    """Return None. Pass this as `rest` to blank out the leaves that have no derivative."""


def float_leaves(
    tree: ArrayTree, path: str, is_leaf: Callable[[Any], bool] = is_float
) -> list[tuple[str, Any]]:
    """Return the path and value of each leaf that `map_floats` would act on."""
    found: list[tuple[str, Any]] = []
    map_floats(lambda *leaf: found.append(leaf), tree, path=path, is_leaf=is_leaf)
    return found


def arrays_in(tree: ArrayTree) -> list[Array]:
    """Return the `Array` leaves of a tree, of any dtype."""
    return [leaf for _, leaf in float_leaves(tree, "args", is_array) if isinstance(leaf, Array)]


def checksum(tree: ArrayTree) -> list[int]:
    """Return a checksum of each `Array` in a tree, halo included."""
    views = (array.untracked_view(halo=True) for array in arrays_in(tree))
    return [zlib.crc32(np.ascontiguousarray(view).data) for view in views]


def hidden_arrays(value: object, depth: int = 3) -> list[Array]:
    """Return the `Array` objects within `depth` levels of any object, struct or not."""
    if isinstance(value, Array) or not depth or callable(value) or isinstance(value, ModuleType):
        return [value] if isinstance(value, Array) else []
    _, members = structs.parts(value) or ((), getattr(value, "__dict__", {}).values())
    return [array for member in members for array in hidden_arrays(member, depth - 1)]


def require_differentiable(argument: object, path: str) -> None:
    """Raise an error for an object that is neither a leaf nor a struct, as it may hide floats."""
    plain = isinstance(argument, Array | ExternalArray | np.generic | int | float | str | None)
    if not plain and structs.parts(argument) is None:
        raise ArgumentError(
            f"{path} is a `{type(argument).__name__}`, which cannot be differentiated; use "
            "floats, arrays, and dataclasses, tuples, lists and dicts of them"
        )


def with_rebound_functions(original: ArrayTree, copy: ArrayTree, path: str) -> ArrayTree:
    """Return `copy`, with the functions in it made to read the copy in place of `original`.

    Raise an error if one would still read a float of the original, which would lose its gradient.
    """
    copy, functions = rebind_functions(original, copy)

    def loses_gradient(member: Member) -> bool:
        # An `Array` needs no check here, because a launch that uses the original raises an error.
        is_copied = is_float(member.value) and member.counterpart is not member.value
        return is_copied and not isinstance(member.value, Array)

    if name := find_use_of_original(functions, original, copy, loses_gradient):
        raise KernelError(
            f"a function in {path} reads `{name}`, which is part of the original, but a copy is "
            "differentiated, so the gradient would be lost; make the function a method, or pass it "
            "the value"
        )
    return copy


def _require_no_derivative(leaf: Any, counterparts: Sequence[Any], path: str) -> Any:
    """Return a leaf that the walk skips, after checking that it carries no derivative."""
    if any(array.buffer.owner and is_float(array) for array in hidden_arrays(leaf)):
        raise ArgumentError(
            f"{path or 'an argument'} holds an active array where its derivative cannot be "
            "followed; put it in a dataclass, tuple, list or dict, and not in a constant field"
        )
    if any(isinstance(other, float) and other for other in counterparts):
        raise ArgumentError(f"{path} is not a float, so it cannot have a derivative")
    return leaf


def _members_like(names: tuple[Any, ...], other: ArrayTree, path: str) -> dict[Any, Any]:
    """Return the members of `other` by name, after checking that it has these names."""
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
