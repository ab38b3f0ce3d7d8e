"""Reading input files, and writing output and restart files.

It may import every other folder of the package. Writers see the simulation that calls them through
the `SimulationLike` protocol.
"""
