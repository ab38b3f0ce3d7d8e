"""The analyses prove facts about a kernel's IR for one range and one set of array layouts.

They never change the IR. `indices` gives the affine forms and intervals of integer values, and the
other modules build on it. This folder may import `compiler.ir` and `kernels.core`.
"""
