"""Differentiation of kernels and of batches of them, as transformations from IR to IR.

`partials` has the derivative of each primitive, and `activity` finds the values that need one.
`tangent` and `adjoint` build the forward- and reverse-mode kernels, and `derivative` caches them
for each plan. `batches` and `reversal` do the same for a batch. This folder imports no other folder
of `ad`.
"""
