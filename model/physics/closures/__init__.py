"""Closures for unresolved motion: viscosity, diffusion, eddies, turbulence and convection.

A new one goes in its own file, and follows `physics.protocol`. It may import that, `fields` and the
folders that `fields` may import.
"""
