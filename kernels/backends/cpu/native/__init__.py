"""The parts of the CPU's runtime that run without Python: the replay loop and the thread pool.

They are written in Python and compiled by numba, once. The machine code is cached like a kernel's,
so a later run does not import numba. `protocol` holds the constants that they share with the rest
of the runtime, and is the only module here that it may import when it is loaded.
"""
