"""Tools for checking a derivative: `gradcheck`, `debug_nans` and `generated_source`.

This folder may import any other folder of `ad` except `bridges`, and none of those imports it.
"""
