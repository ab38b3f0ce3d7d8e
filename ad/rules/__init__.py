"""Custom derivative rules, for work that is not a kernel launch, and `stop_gradient`.

`definitions` has the public functions, `calls` runs a rule's own functions, `entries` puts
them on the tape, and `fingerprints` checks their replays.
This folder may import `transforms`, `runtime` and `checkpointing`.
"""
