"""Figures of results, drawn with matplotlib. Each function but `animate` returns a `Figure`.

Given `ax`, a function draws only there. Otherwise it makes a figure that is one journal column
wide. Each file draws one family of figures from xarray objects, with the shared `parts`. `reports`
chooses the standard figures for each kind of result and writes `report.html`, for the command line.
"""

from .attributions import attribution
from .curves import adjoint_norms, gradient_check, scalar_gradients
from .fits import fit
from .frames import animate, panels
from .maps import arrows, map_of
from .residuals import residual_histogram, residual_map
from .sections import hovmoller, section
from .streamfunctions import streamfunction
from .tuning import increment, parameters, tuning_progress

__all__ = [
    "adjoint_norms",
    "animate",
    "arrows",
    "attribution",
    "fit",
    "gradient_check",
    "hovmoller",
    "increment",
    "map_of",
    "panels",
    "parameters",
    "residual_histogram",
    "residual_map",
    "scalar_gradients",
    "section",
    "streamfunction",
    "tuning_progress",
]
