"""Advection schemes for tracers, and the flux divergence that they share.

It may import `core`, `grids` and `operators`.
"""
