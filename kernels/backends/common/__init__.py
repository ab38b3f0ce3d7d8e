"""The lowering and the run-time checks that the CPU and CUDA code generators share."""
