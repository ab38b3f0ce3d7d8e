"""Keep the module paths that pickles of release 0.1.0 name. Do not import them."""

from undertow.kernels.extend import alias_module

from .analysis.attribution import attribute
from .analysis.differences import check
from .analysis.sensitivities import sensitivity
from .core.controls import Control
from .core.transforms import ControlTransform
from .optimisation.problem import Problem
from .optimisation.tuning import tune
from .plots.curves import adjoint_norms, gradient_check
from .plots.frames import animate, panels
from .plots.maps import map_of
from .plots.sections import section
from .plots.tuning import tuning_progress

alias_module("experiments.attribution", attribute=attribute)
alias_module("experiments.controls", Control=Control, Variation=ControlTransform)
alias_module("experiments.differences", check=check)
alias_module(
    "experiments.plotting.curves",
    adjoint_norms=adjoint_norms,
    gradient_check=gradient_check,
    tuning_progress=tuning_progress,
)
alias_module("experiments.plotting.maps", animate=animate, map_of=map_of, panels=panels)
alias_module("experiments.plotting.sections", section=section)
alias_module("experiments.problem", Problem=Problem)
alias_module("experiments.sensitivities", sensitivity=sensitivity)
alias_module("experiments.tuning", tune=tune)
