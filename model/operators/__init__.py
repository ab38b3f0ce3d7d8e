"""Differences, means, transports and spectral derivatives, for use inside kernels.

It may import `core` and `grids`.
"""
