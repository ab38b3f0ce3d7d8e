"""Reading input files, and writing output and restart files.

- `readers` turns a user's files and datasets into fields and tables of observations.
- `output` and `restarts` hold the two writers. `writers` has their base class and atomic writes.
- `files` opens input, `netcdf3` encodes output, and `locks` keeps two runs from sharing a file.
- `gathering` joins the tiles of MPI ranks, and `means` holds unfinished time means.
- `conventions` gives results their CF labels and dates.

A new input format goes in `readers`. A new output format is one module here, with a subclass of
`writers.Writer` whose `__call__(model)` writes when `_is_due(model)`; `RestartWriter` is a short
example. Export the class from `undertow.model`.

This folder may import every other folder of the package. It may not import `simulation`, so writers
see the simulation that calls them through the `SimulationLike` protocol.
"""
