"""The stencil problems, each written once for Undertow, once for JAX and once for Warp.

`case.py` prepares a problem for timing. `halos.py` and `scanning.py` hold what the problems share.
"""
