"""Objectives, sensitivities, tuning, their plots, and the command line.

An `Experiment` joins a simulation, an objective J and the controls that J depends on. Pass it to
`sensitivity` for the gradient of J, to `check` to verify that gradient, or to `tune` to lower J.

Each part imports only those before it: `core`, `objectives`, `spin_up`, `experiment`, `results`,
`analysis`, `optimisation`, `plots`, `datasets`, `gallery`, `cli`. The package builds on
`undertow.model`, `undertow.ad` and `undertow.kernels`.
"""

if __name__ != "undertow.experiments":
    raise ImportError(f"import this package as `undertow.experiments`, not `{__name__}`")

from . import (
    plots,
    released_paths,  # noqa: F401
)
from .analysis.attribution import attribute
from .analysis.differences import check
from .analysis.sensitivities import sensitivity
from .analysis.singular import singular_vectors
from .core.controls import Control
from .experiment import Experiment, dt_for
from .objectives.base import Measure
from .objectives.misfits import Misfit
from .objectives.penalties import Penalty
from .objectives.regions import BoxMean, Energy, HeatContent, PointValue
from .objectives.sampling import observe
from .objectives.sections import Overturning, SectionTransport
from .objectives.transports import FreshwaterTransport, HeatTransport, VolumeTransport
from .optimisation.predictions import predict
from .optimisation.problem import Problem
from .optimisation.tuning import tune
from .spin_up.running import SpinUp

__all__ = [
    "BoxMean",
    "Control",
    "Energy",
    "Experiment",
    "FreshwaterTransport",
    "HeatContent",
    "HeatTransport",
    "Measure",
    "Misfit",
    "Overturning",
    "Penalty",
    "PointValue",
    "Problem",
    "SectionTransport",
    "SpinUp",
    "VolumeTransport",
    "attribute",
    "check",
    "dt_for",
    "observe",
    "plots",
    "predict",
    "sensitivity",
    "singular_vectors",
    "tune",
]
