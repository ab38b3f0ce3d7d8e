"""Interpolation of labelled data onto a grid, with the detection of its axes, times and units.

It imports only `core`, and sees a grid through the `TargetGrid` protocol.
"""
