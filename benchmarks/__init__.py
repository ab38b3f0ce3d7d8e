"""Undertow's speed against JAX, Warp and the hardware. Run it with `python -m benchmarks`."""
