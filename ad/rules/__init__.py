"""Custom derivative rules, for work that is not a kernel launch, and `stop_gradient`.

`definitions` has the public functions, `calls` runs a rule's own functions, and `entries` puts
them on the tape. This folder may import `transforms`, `runtime` and `checkpointing`.
"""
