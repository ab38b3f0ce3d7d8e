"""Reverse- and forward-mode derivatives of anything that launches kernels."""

if __name__ != "undertow.ad":
    raise ImportError(f"import this package as `undertow.ad`, not `{__name__}`")

from . import released_paths  # noqa: F401
from .api.functional import grad, jvp, value_and_grad, vjp
from .api.inplace import Active, Const, Duplicated, Forward, Reverse, autodiff
from .api.steps import steps
from .debug.gradcheck import gradcheck
from .debug.inspection import generated_source
from .rules.definitions import custom_rule, linear_rule, stop_gradient
from .runtime.nans import debug_nans

__all__ = [
    "Active",
    "Const",
    "Duplicated",
    "Forward",
    "Reverse",
    "autodiff",
    "custom_rule",
    "debug_nans",
    "generated_source",
    "grad",
    "gradcheck",
    "jvp",
    "linear_rule",
    "steps",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]
