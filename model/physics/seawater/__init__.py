"""Equations of state, and the buoyancy, stratification and pressure that follow from them.

It may import `core`, `grids` and `operators`.
"""
