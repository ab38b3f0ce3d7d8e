"""`core` holds the basics: controls and priors, copies of a simulation, workers, progress, units.

It imports no other folder of the package.
"""
