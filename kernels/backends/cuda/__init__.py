"""The CUDA back end: IR -> CUDA C, compiled by NVRTC and launched through CuPy."""
