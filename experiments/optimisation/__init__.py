"""`optimisation` tunes an experiment's controls by L-BFGS, and offers them to other optimisers.

It may import `core`, `objectives`, `experiment` and `results`.
"""
