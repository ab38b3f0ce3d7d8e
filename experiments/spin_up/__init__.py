"""The state from which an experiment starts: spin-ups, their disk cache and its keys.

It imports only `core`.
"""
