"""The hydrostatic Boussinesq ocean model, on a C grid with levels and a free surface.

Start at `model`, then `stepping` for the order of a step and `equations` for its tendencies.
It may import the modules of `models`, and every folder outside `models` except `io`.
"""
