"""Sponge layers, which restore a field towards a target at every level."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from undertow.model.core.parameters import NOT_NEGATIVE, parameter

from .restoring import Restoring


@dataclass(frozen=True)
class Sponge(Restoring):
    """Draws every level towards a `target`, at a `rate` in s-1 that is 0 outside the sponge."""

    target: Any = parameter(
        "{units}", "target of {key} in the sponge", name="{key}_sponge_target", forcing=True
    )
    rate: Any = parameter(
        "s-1",
        "restoring of {key} in the sponge",
        NOT_NEGATIVE,
        name="{key}_sponge_rate",
        forcing=True,
    )
