"""The CPU back end compiles kernels through LLVM, and runs them on a pool of threads.

`codegen` writes the LLVM IR, `native` holds the loops that numba compiles, and `runtime` loads and
runs both. Each folder may import only those named before it.
"""
