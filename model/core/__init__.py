"""Constants, type aliases, parameter declarations, dates, errors and cell locations.

It imports no other folder of the package.
"""
