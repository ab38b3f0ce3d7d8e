"""Objectives, sensitivities, their plots, and the command line."""

if __name__ != "undertow.experiments":
    raise ImportError(f"import this package as `undertow.experiments`, not `{__name__}`")

from .experiment import Experiment, dt_for
from .objectives import Overturning, SectionTransport
from .sensitivities import sensitivity

__all__ = ["Experiment", "Overturning", "SectionTransport", "dt_for", "sensitivity"]
