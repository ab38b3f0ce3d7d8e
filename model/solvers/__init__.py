"""Linear solvers for the implicit free surface and for implicit vertical diffusion.

It may import `fields` and the folders that `fields` may import.
"""
