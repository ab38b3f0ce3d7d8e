"""The basics: controls and priors, shared checks, copies of a simulation, workers and units.

It imports no other folder of the package.
"""
