"""The single-layer shallow-water model on a C grid.

It may import the modules of `models`, and every folder outside `models` except `io`.
"""
