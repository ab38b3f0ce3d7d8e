"""Measure Undertow's speed against its peers and the hardware, with `python -m benchmarks`.

`__main__.py` lists the groups of measurements. Each is a function, in a module beside it or in
`ocean/` or `sphere/`, that yields rows of the table. `problems/` holds the stencil problems that
several groups time, and `harness/` does the timing and the reporting.
"""
