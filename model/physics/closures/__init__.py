"""Closures for unresolved motion: viscosity, diffusion, eddies, turbulence and convection.

Other physics that needs more than a forcing can do is here too, such as freezing and the
Held-Suarez climate.

A new one goes in its own file, and follows `physics.protocol`. It may import that, `fields` and the
folders that `fields` may import.
"""
