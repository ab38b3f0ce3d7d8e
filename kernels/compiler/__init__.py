"""Python function -> typed IR, the passes over it, and access analysis."""
