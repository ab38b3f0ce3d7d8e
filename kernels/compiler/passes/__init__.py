"""The passes rewrite a kernel's IR into IR that gives the same results with less work.

`pipeline` lists, in order, those that every kernel goes through. This folder may import
`compiler.ir`, `compiler.analysis` and `kernels.core`.
"""
