"""`analysis` computes sensitivities, checks them, and uses them to attribute changes in J.

It may import `core`, `objectives`, `experiment` and `results`.
"""
