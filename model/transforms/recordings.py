"""Programs that all the models on one grid share.

Recording a spectral step takes as long as a hundred replays of it at T42, and a search or an
ensemble makes many short runs. So these programs take all their arrays as arguments.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from undertow.kernels import program
from undertow.model.grids.gaussian import GaussianGrid

_GRIDS_REMEMBERED = 2  # a recording keeps its grid alive


def shared_program(function: Callable[..., Any]) -> Callable[[GaussianGrid], Callable[..., Any]]:
    """Return a function that gives, for each grid, the same `program` of `function` every time."""
    return functools.lru_cache(_GRIDS_REMEMBERED)(lambda grid: program(function))
