"""Figures of results. Each but `animate` returns a matplotlib `Figure`."""

from .plotting.curves import adjoint_norms, gradient_check, tuning_progress
from .plotting.maps import animate, map_of, panels
from .plotting.sections import section

__all__ = [
    "adjoint_norms",
    "animate",
    "gradient_check",
    "map_of",
    "panels",
    "section",
    "tuning_progress",
]
