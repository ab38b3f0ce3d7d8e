"""`program`: recording the launches of a function once, and replaying them from compiled code.

The first call runs under a `Capture`, whose launches become the batches of a `Recording`. A later
call is replayed if its arguments match the `Signature` and the `Guards` show that no variable which
the function can reach has changed. `reachable` finds those variables, and `closures` uses the same
search for functions inside a struct that is being differentiated. `ir` holds the batches.

A rule, here, is a function with a hand-written derivative, such as one from `ad.custom_rule`. Its
Python runs again at every replay, between the batches. This folder may import any other in
`kernels` except `distributed`.
"""
