"""`Array`, the architectures that allocate it, and its exchanges with NumPy and CuPy.

Nothing here launches a kernel: `ops` installs the arithmetic. This folder may import `core`,
`compiler`, `memory` and `backends`.
"""
