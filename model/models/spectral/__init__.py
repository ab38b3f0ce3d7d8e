"""The barotropic, shallow-water and primitive-equation models, in spherical harmonics.

It may import `models.base` and every folder outside `models` except `io`.
"""
