"""The front end translates a kernel's Python syntax tree into IR.

It is a partial evaluator: it computes whatever is known at compile time, inlines every call, and
emits IR for the rest. Start at `trace`. The functions that a kernel may call are listed in
`library`. This folder may import the other folders of `compiler`, and `kernels.core`.
"""
