"""Aliases for the module paths of release 0.1.0, which its pickles name. Do not use in new code."""

from undertow.kernels.extend import alias_module

from .api.functional import grad, jvp, value_and_grad, vjp
from .api.inplace import Active, Const, Duplicated, Forward, Mode, Reverse, autodiff
from .api.steps import steps
from .debug.gradcheck import DirectionalCheck, GradientCheck, gradcheck
from .debug.inspection import generated_source
from .debug.nans import NanError, debug_nans
from .rules.calls import NoTangentRule
from .rules.definitions import custom_rule, linear_rule, stop_gradient
from .runtime.context import GradientError

alias_module(
    "ad.checking",
    DirectionalCheck=DirectionalCheck,
    GradientCheck=GradientCheck,
    gradcheck=gradcheck,
)
alias_module("ad.context", GradientError=GradientError)
alias_module("ad.functional", grad=grad, jvp=jvp, value_and_grad=value_and_grad, vjp=vjp)
alias_module(
    "ad.inplace",
    Active=Active,
    Const=Const,
    Duplicated=Duplicated,
    Forward=Forward,
    Mode=Mode,
    Reverse=Reverse,
    autodiff=autodiff,
)
alias_module("ad.inspection", generated_source=generated_source)
alias_module("ad.nans", NanError=NanError, debug_nans=debug_nans)
alias_module(
    "ad.rules",
    NoTangentRule=NoTangentRule,
    custom_rule=custom_rule,
    linear_rule=linear_rule,
    stop_gradient=stop_gradient,
)
alias_module("ad.stepping", steps=steps)
