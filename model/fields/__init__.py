"""Fields on a grid, and time series of them.

It may import `core`, `regridding`, `grids`, `operators` and `boundaries`.
"""
