"""Constants, type aliases, parameter declarations, errors and cell locations.

It imports no other folder of the package.
"""
