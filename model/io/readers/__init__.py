"""Readers of gridded fields and of point observations, from files and from xarray or pandas.

- `gridded/` has `read_field` and `read_wind_stress`, and `points/` has `read_observations`.
- Both use `quantities` for names, units and signs, `variables` to choose what to read, `flags` and
  `missing_values` for bad data, and `temperature` to derive potential temperature.

A reader uses what the file declares, and guesses only where it is silent. It logs every guess, and
warns where the values contradict the file. Open files through `io.files`, and raise
`InputFileError` for a bad one. A new physical quantity is one entry in `quantities.QUANTITIES`.

This folder may import `io.files`, `core`, `regridding` and `grids`.
"""
