"""The hydrostatic Boussinesq ocean model, on a C grid with levels and a free surface.

It may import `models.base` and every folder outside `models` except `io`.
"""
