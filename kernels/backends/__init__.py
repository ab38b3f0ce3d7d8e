"""The back ends turn a kernel's IR into machine code and run it, one for each kind of processor.

`cpu` and `cuda` each implement the protocols in `kernels.memory.backend`. In both, `codegen` turns
IR into source code, and `runtime` compiles and launches it; `codegen` never imports `runtime`.
`common` holds the lowering and the run-time checks that they share, and `cache` keeps compiled code
on disk. This folder may import `core`, `compiler` and `memory`.
"""
