"""`optimisation` tunes the controls of experiments by L-BFGS, and finds their errors.

It may import `core`, `objectives`, `experiment` and `results`.
"""
