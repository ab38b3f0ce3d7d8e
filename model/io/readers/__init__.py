"""Readers of gridded fields from NetCDF and of point observations from CSV.

It may import `io.files`, `core`, `regridding` and `grids`.
"""
