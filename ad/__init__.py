"""Reverse- and forward-mode derivatives of anything that launches kernels."""

if __name__ != "undertow.ad":
    raise ImportError(f"import this package as `undertow.ad`, not `{__name__}`")

from .checking import gradcheck
from .functional import grad, jvp, value_and_grad, vjp
from .inplace import Active, Const, Duplicated, Forward, Reverse, autodiff
from .inspection import generated_source
from .nans import debug_nans
from .rules import custom_rule, linear_rule, stop_gradient
from .stepping import steps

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
