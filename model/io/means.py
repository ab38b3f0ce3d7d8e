"""Time means that are under way, which a restart has to carry with the model."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from undertow.model.models.base import Model


class PartialMean(NamedTuple):
    """The integrals of some fields between two times. Fresh from a file, they are NumPy arrays."""

    since: float
    until: float
    integrals: dict[str, Any]


_by_model: weakref.WeakKeyDictionary[Model, dict[str, PartialMean]] = weakref.WeakKeyDictionary()


def partial_means(model: Model) -> dict[str, PartialMean]:
    """Those of a model's writers, each under a name that its writer has in every run."""
    return _by_model.setdefault(model, {})
