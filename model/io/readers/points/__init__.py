"""The reader of point observations.

Every source first becomes a list of `columns.Column`: `tables` does this for text and pandas, and
`samples` for NetCDF and xarray. `roles` then says what each column is, `positions` and `dates`
parse those that place an observation, and `observations` has `read_observations`.
"""
