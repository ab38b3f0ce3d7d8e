"""`core` holds the basics: controls, copies of a simulation, progress reports and units.

It imports no other folder of the package.
"""
