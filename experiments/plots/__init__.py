"""Figures of results. Each function but `animate` returns a matplotlib `Figure`.

Plots are drawn from result datasets alone, so within the package this folder imports only `core`.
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
