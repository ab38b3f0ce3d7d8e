"""`program`: recording the launches of a function once, and replaying them from compiled code.

The first call runs under a `Capture`, whose launches become the batches of a `Recording`. A later
call is replayed if its arguments match the `Signature` and the `Guards` show that no variable which
the function can reach has changed. `reachable` finds those variables, and `closures` uses the same
search for functions inside a struct that is being differentiated. This folder may import any other
in `kernels` except `distributed`.
"""
