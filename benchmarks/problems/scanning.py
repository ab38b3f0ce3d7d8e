"""The time loop of the JAX side."""

from collections.abc import Callable
from typing import Any

import jax


def repeat(step: Callable[[Any], Any], state: Any, steps: int) -> Any:
    """Apply `step` to the state `steps` times, in a scan."""
    return jax.lax.scan(lambda state, _: (step(state), None), state, length=steps)[0]


def checkpointed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep only the inputs for the reverse pass. Inside a scan it needs no barrier against CSE."""
    return jax.checkpoint(function, prevent_cse=False)
