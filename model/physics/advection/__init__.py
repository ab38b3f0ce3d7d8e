"""Advection schemes for tracers, and the flux divergence that they share.

A new scheme goes in its own file, as a frozen dataclass that follows `stencils.AdvectionScheme`.
This folder may import `core`, `grids` and `operators`.
"""
