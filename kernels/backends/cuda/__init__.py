"""The CUDA back end generates CUDA C from IR, compiles it with NVRTC and launches it through CuPy.

`codegen` writes the source and needs no GPU. `runtime` compiles and runs it. The way in is
`runtime.backend.gpu`, which returns the back end for a device.
"""
