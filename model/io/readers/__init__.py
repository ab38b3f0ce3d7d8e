"""Readers of gridded fields from NetCDF and of point observations from CSV.

- `gridded` has `read_field`, and `wind` builds on it. They use `variables` to choose a variable,
  `times` to decode the time axis, and `relief` to tell depth from elevation.
- `observations` has `read_observations`. It uses `tables` to split the text into columns, `roles`
  to interpret them, and `dates` to parse dates.
- Both use `quantities` for names, units and signs, and `missing_values` for undeclared gaps.

A new input format is one module here, with a `read_*` function that `undertow.model` exports. It
returns a `DataArray` with the coordinates of `read_field`, or a `DataFrame` with the columns of
`read_observations`. Open files through `io.files`, raise `InputFileError` for a bad one, and log
every assumption. A new physical quantity is one entry in `quantities.QUANTITIES`.

This folder may import `io.files`, `core`, `regridding` and `grids`.
"""
