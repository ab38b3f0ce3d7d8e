"""Fourier and spherical-harmonic transforms on a Gaussian grid.

It may import `fields` and the folders that `fields` may import.
"""
