"""Custom derivative rules, for work that is not a kernel launch, and `stop_gradient`.

`definitions` has the public functions, `calls` runs a rule's own functions, `entries` puts
them on the tape, and `fingerprints` checks their replays. `second_order` handles a rule under two
derivatives, and `observers` lets a caller look at cotangents during the reverse sweep.
This folder may import `transforms`, `runtime` and `checkpointing`.
"""
