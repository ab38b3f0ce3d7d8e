"""Surface forcing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .parameters import parameter


@dataclass(frozen=True)
class WindStress:
    """A steady stress on the sea surface. Each part is anything that `Field.set` takes."""

    taux: Any = parameter("N m-2", "eastward wind stress", default=0.0)
    tauy: Any = parameter("N m-2", "northward wind stress", default=0.0)
