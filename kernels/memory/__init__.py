"""Raw memory, the buffers that arrays view, and the protocol that a back end implements.

Code here deals in bytes and addresses, and knows nothing of `Array`. It may import `core` and
`compiler`.
"""
