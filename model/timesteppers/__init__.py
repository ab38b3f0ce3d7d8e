"""Time-stepping schemes, and the type of a model's step function.

It imports only `core`.
"""
