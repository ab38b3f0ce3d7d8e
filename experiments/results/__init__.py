"""`results` labels result datasets, and manages the folders that they are written to.

It may import `core`, `objectives` and `experiment`.
"""
