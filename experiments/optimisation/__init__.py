"""Tuning of an experiment's controls by L-BFGS, and the interface for other optimisers.

It may import `core`, `objectives`, `experiment` and `results`.
"""
