"""The intermediate representation (IR) is the form in which the compiler holds a kernel.

`values` defines the pure scalar expressions, and `nodes` the statements and functions that use
them. This folder may import only `kernels.core`.
"""
