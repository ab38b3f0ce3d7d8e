"""The CPU back end: IR -> numba source, run tile by tile."""
