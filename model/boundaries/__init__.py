"""Halo filling at walls, around periodic axes and between the tiles of different ranks.

It may import `core` and `grids`.
"""
