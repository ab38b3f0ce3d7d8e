"""Closures for unresolved motion: viscosity, diffusion and convective adjustment.

It may import `physics.seawater`, `fields` and the folders that `fields` may import.
"""
