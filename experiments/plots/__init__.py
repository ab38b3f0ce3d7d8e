"""Figures of results. Each but `animate` returns a matplotlib `Figure`."""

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
