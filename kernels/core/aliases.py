"""Keeping objects importable under the module paths that an earlier release gave them."""

from __future__ import annotations

import sys
from types import ModuleType


def alias_module(path: str, **members: object) -> None:
    """Make `members` importable from `undertow.<path>`, creating that module if there is none.

    A pickle names the module of each class, so it opens only while that path can be imported.
    """
    parts = f"undertow.{path}".split(".")
    for length in range(3, len(parts) + 1):
        name = ".".join(parts[:length])
        module = sys.modules.setdefault(name, ModuleType(name))
    vars(module).update(members)
