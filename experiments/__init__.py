"""Objectives, sensitivities, tuning, their plots, and the command line."""

if __name__ != "undertow.experiments":
    raise ImportError(f"import this package as `undertow.experiments`, not `{__name__}`")

from . import plots
from .attribution import attribute
from .controls import Control
from .differences import check
from .experiment import Experiment, dt_for
from .objectives.base import Measure
from .objectives.misfits import Misfit
from .objectives.regions import BoxMean, Energy, HeatContent, PointValue
from .objectives.sampling import observe
from .objectives.sections import Overturning, SectionTransport
from .problem import Problem
from .sensitivities import sensitivity
from .tuning import tune

__all__ = [
    "BoxMean",
    "Control",
    "Energy",
    "Experiment",
    "HeatContent",
    "Measure",
    "Misfit",
    "Overturning",
    "PointValue",
    "Problem",
    "SectionTransport",
    "attribute",
    "check",
    "dt_for",
    "observe",
    "plots",
    "sensitivity",
    "tune",
]
