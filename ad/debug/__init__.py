"""Tools for checking a derivative: `gradcheck`, `debug_nans` and `generated_source`.

This folder may import any other folder of `ad`, and none of those imports it.
"""
