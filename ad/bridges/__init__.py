"""Bridges to JAX and PyTorch, in both directions.

`exchange` holds what the two share. Each library is imported at the first call that needs it. This
folder may import `api`, `rules` and every folder that those may.
"""
