"""The recorders that intercept launches while a function is being differentiated.

`context` has their base class. `forward` runs tangent kernels at once. `tape` records entries
(`entries`, `batches`, `collectives`) and reverses them later. `trees`, `leaves` and `shadows`
handle arguments and their derivatives, and `watchers` is the hook for debugging tools. This
folder may import `transforms`.
"""
