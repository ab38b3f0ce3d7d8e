"""Controls, runs on a copy of a simulation, progress reports and units.

It imports no other folder of the package.
"""
