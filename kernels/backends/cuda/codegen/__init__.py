"""Code generation for CUDA, which turns the IR of one launch into one or more CUDA C kernels.

First `precision`, `gather` and `fission` may split the launch into several `parts`. Then `emit`
writes a kernel for each part, with `body` for its statements and `syntax` for its expressions.
`shapes`, `replicas` and `stacks` size its grid, its partial sums and its stack. Nothing here needs
a GPU, and nothing may import `cuda.runtime`.
"""
