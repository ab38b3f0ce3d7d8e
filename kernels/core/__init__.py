"""The basic definitions that every other folder uses: errors, layouts, ranges, structs and ranks.

Nothing here holds memory or runs a kernel, and this folder imports no other part of Undertow.
"""
