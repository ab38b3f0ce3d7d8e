"""Reverse- and forward-mode derivatives of any function that launches kernels.

An array is *active* if it depends on an input that is being differentiated. Its *shadow* is an
array of the same layout that holds its derivative: a tangent in forward mode, and a cotangent
(an adjoint variable) in reverse mode.

The folders, each of which may import only those before it, are `transforms`, `runtime`,
`checkpointing`, `rules`, `api`, and then `debug` and `bridges`.
"""

if __name__ != "undertow.ad":
    raise ImportError(f"import this package as `undertow.ad`, not `{__name__}`")

from . import released_paths  # noqa: F401
from .api.functional import grad, hvp, jvp, value_and_grad, vjp
from .api.inplace import Active, Const, Duplicated, Forward, Reverse, autodiff
from .api.steps import steps
from .bridges.jax_bridge import from_jax, to_jax
from .bridges.torch_bridge import from_torch, to_torch
from .debug.gradcheck import gradcheck
from .debug.inspection import generated_source
from .debug.nans import debug_nans
from .rules.definitions import custom_rule, linear_rule, stop_gradient
from .rules.observers import observe_cotangents as observe_cotangents

__all__ = [
    "Active",
    "Const",
    "Duplicated",
    "Forward",
    "Reverse",
    "autodiff",
    "custom_rule",
    "debug_nans",
    "from_jax",
    "from_torch",
    "generated_source",
    "grad",
    "gradcheck",
    "hvp",
    "jvp",
    "linear_rule",
    "steps",
    "stop_gradient",
    "to_jax",
    "to_torch",
    "value_and_grad",
    "vjp",
]
