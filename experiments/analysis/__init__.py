"""Sensitivities, finite-difference checks of gradients, and attribution of changes in J.

It may import `core`, `objectives`, `experiment` and `results`.
"""
