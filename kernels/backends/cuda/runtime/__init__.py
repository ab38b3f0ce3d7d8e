"""The CUDA runtime, which compiles the generated kernels and runs them on a GPU.

Each module may import only those above it in this list:

- `driver` makes every call to CuPy and NVRTC.
- `modules` caches compiled code, and `faults` reports the run-time checks that fail.
- `utility_kernels` launches the hand-written kernels that copy and sum memory.
- `device` joins these into one GPU's memory and stream.
- `messages` passes a device's arrays between MPI ranks.
- `command_list` runs a sequence of kernels on a device, as a CUDA graph where it can.
- `executable` turns one launch into such commands.
- `backend` presents all this as a `Backend`.

`prelude.cuh` is put in front of all the source that is compiled.
"""
