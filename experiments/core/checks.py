"""Checks of arguments and of gradients that experiments, their analysis and the command share."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np

from undertow.kernels.extend import Ranks
from undertow.model import SimulationError

from .controls import ControlValue

_MAX_WINDOWS = 10**4


def check_windows(count: object) -> None:
    """Raise `ValueError` unless this can be the number of windows in an ensemble."""
    if not (isinstance(count, Integral) and 0 < int(count) <= _MAX_WINDOWS):
        raise ValueError(
            f"windows must be a whole number from 1 to {_MAX_WINDOWS:,}, not {count!r}"
        )


def did_you_mean(name: str, known: Sequence[str]) -> str:
    """Return a hint that names the closest of `known`, or "" if none is close."""
    close = difflib.get_close_matches(name, known, 1)
    return f"did you mean `{close[0]}`? " if close else ""


def check_gradients(
    gradients: Mapping[str, ControlValue], ranks: Ranks, *, warn: bool = True
) -> list[str]:
    """Raise if a gradient is not finite. With `warn`, give and return a warning if one is zero."""
    messages = []
    for name, gradient in gradients.items():
        if ranks.any(not np.isfinite(values := np.asarray(gradient)).all()):
            raise SimulationError(f"the gradient for {name} is NaN or infinite; try a shorter run")
        if warn and not ranks.any(values.any()):
            messages.append(
                f"J does not depend on the control `{name}` here: its gradient is exactly zero. It "
                "may be unused, be multiplied by zero, or not reach the objective during this run"
            )
            warnings.warn(messages[-1], stacklevel=3)
    return messages
