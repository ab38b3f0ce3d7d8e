"""The CPU's runtime compiles kernels to machine code, and runs them on a pool of threads.

`executable` runs one kernel and `command_list` a sequence of them. `loader` finds or makes their
machine code. The loops that must run without Python are in `undertow.kernels.backends.cpu.native`.
"""
