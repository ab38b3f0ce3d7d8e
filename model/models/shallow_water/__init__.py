"""The single-layer shallow-water model on a C grid.

It may import `models.base` and every folder outside `models` except `io`.
"""
