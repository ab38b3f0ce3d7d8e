"""Each model's unfinished time means are kept here.

`NetCDFWriter` accumulates them and restart files store them. They belong to the model and not to
the writer, so that `save_restart(model, path)` can find them.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from undertow.model.models.base import Model


class PartialMean(NamedTuple):
    """The time integrals of some fields from `since` to `until`, in seconds of model time.

    Each integral is a `Field`. After `load_restart` it is a NumPy array, until a writer resumes it.
    """

    since: float
    until: float
    integrals: dict[str, Any]


_means_by_model: weakref.WeakKeyDictionary[Model, dict[str, PartialMean]] = (
    weakref.WeakKeyDictionary()
)


def partial_means(model: Model) -> dict[str, PartialMean]:
    """Return the model's mutable table of means, by a writer's key that is the same in each run."""
    return _means_by_model.setdefault(model, {})
