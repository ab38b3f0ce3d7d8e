"""The module paths of release 0.1.0, which its pickles name. New code should not use them."""

from undertow.kernels.extend import alias_module

from .api.functional import grad, jvp, value_and_grad, vjp
from .api.inplace import Active, Const, Duplicated, Mode, autodiff
from .api.steps import steps
from .debug.gradcheck import gradcheck
from .debug.inspection import generated_source
from .rules.definitions import custom_rule, linear_rule, stop_gradient
from .runtime.nans import debug_nans

alias_module("ad.checking", gradcheck=gradcheck)
alias_module("ad.functional", grad=grad, jvp=jvp, value_and_grad=value_and_grad, vjp=vjp)
alias_module(
    "ad.inplace", Active=Active, Const=Const, Duplicated=Duplicated, Mode=Mode, autodiff=autodiff
)
alias_module("ad.inspection", generated_source=generated_source)
alias_module("ad.nans", debug_nans=debug_nans)
alias_module(
    "ad.rules", custom_rule=custom_rule, linear_rule=linear_rule, stop_gradient=stop_gradient
)
alias_module("ad.stepping", steps=steps)
