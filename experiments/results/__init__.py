"""The labels and attributes of result datasets, and the folders that hold them.

It may import `core`, `objectives` and `experiment`.
"""
