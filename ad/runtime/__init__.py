"""The recorders that intercept launches while a function is being differentiated.

`context` has their base class. `forward` runs tangent kernels at once. `tape` records
`entries` and reverses them later, and `queue` merges the steps of a time loop for it. `trees`,
`leaves` and `shadows` handle arguments and their derivatives, `collectives` sums those across MPI
ranks, and `watchers` is the hook for debugging tools. This folder may import `transforms`.
"""
