"""Figures of results, drawn with matplotlib. Each function but `animate` returns a `Figure`.

`maps`, `sections` and `curves` each draw one kind of figure, with the scales and labels of `style`.
`reports` chooses the standard figures for each kind of result, for the command line.

Plots are drawn from xarray objects alone, so within the package this folder imports only `core`.
"""

from .curves import adjoint_norms, gradient_check, tuning_progress
from .maps import animate, map_of, panels
from .sections import section

__all__ = [
    "adjoint_norms",
    "animate",
    "gradient_check",
    "map_of",
    "panels",
    "section",
    "tuning_progress",
]
