"""The barotropic and shallow-water models of the whole sphere, in spherical harmonics.

It may import `models.base` and every folder outside `models` except `io`.
"""
