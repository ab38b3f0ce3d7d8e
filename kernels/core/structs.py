"""Taking nested arguments apart and rebuilding them, as JAX does with pytrees.

A struct is a dataclass, a named tuple, a tuple, a list or a dict. Anything else is a leaf. `parts`
and `rebuilt` are the only definition of this, and every walk over arguments is built on them.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from .types import ArrayTree


@lru_cache(maxsize=1024)
def _field_names(cls: type) -> tuple[str, ...] | None:
    if not dataclasses.is_dataclass(cls):
        return None
    return tuple(field.name for field in dataclasses.fields(cls))


def parts(struct: Any) -> tuple[tuple[Any, ...], Sequence[Any]] | None:
    """Return the names and values of a struct's members, or None if it is not a struct."""
    cls: type = type(struct)
    if (names := _field_names(cls)) is not None:
        # `__post_init__` may add attributes that are not fields, or leave a field unset.
        attributes = getattr(struct, "__dict__", {})
        if tuple(attributes) == names:
            return names, tuple(attributes.values())
        members = {name: getattr(struct, name) for name in names if hasattr(struct, name)}
        members.update(attributes)
        return tuple(members), tuple(members.values())
    if isinstance(struct, tuple | list):
        return getattr(struct, "_fields", None) or tuple(range(len(struct))), struct
    if isinstance(struct, dict):
        return tuple(struct), tuple(struct.values())
    return None


def rebuilt(struct: Any, names: Sequence[Any], values: Sequence[Any]) -> Any:
    """Return a struct of the same class with other members, without running its constructor."""
    cls = type(struct)
    if isinstance(struct, tuple):
        return tuple.__new__(cls, values)
    if isinstance(struct, list):
        return list(values)
    if isinstance(struct, dict):
        mapping = copy.copy(struct)
        mapping.update(zip(names, values, strict=True))
        return mapping
    instance = object.__new__(cls)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(instance, name, value)
    return instance


def mapped(
    action: Callable[[Any], Any], tree: ArrayTree, is_leaf: Callable[[Any], bool] = lambda _: False
) -> ArrayTree:
    """Return a copy of a tree with `action(leaf)` in place of each leaf, visited in order.

    A struct for which `is_leaf` is true counts as a leaf.
    """
    if is_leaf(tree) or (members := parts(tree)) is None:
        return action(tree)
    names, values = members
    return rebuilt(tree, names, [mapped(action, value, is_leaf) for value in values])


def leaves(tree: ArrayTree, is_leaf: Callable[[Any], bool] = lambda _: False) -> list[Any]:
    """Return the leaves of a tree, in the order that `mapped` visits them."""
    if is_leaf(tree) or (members := parts(tree)) is None:
        return [tree]
    return [leaf for value in members[1] for leaf in leaves(value, is_leaf)]


def member_path(path: str, cls: type, name: Any) -> str:
    """Return the Python expression for a member of the struct at `path`, for messages."""
    by_attribute = isinstance(name, str) and not issubclass(cls, dict)
    return f"{path}.{name}" if by_attribute else f"{path}[{name!r}]"
