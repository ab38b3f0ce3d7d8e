"""The kernel compiler turns a Python function into checked and optimised IR for a back end.

Each folder may import only those above it in this list, and `kernels.core`:

- `ir` defines the intermediate representation (IR). Read it first.
- `analysis` proves facts about the IR, such as that it stays in bounds and has no races.
- `passes` rewrites the IR.
- `frontend` translates Python syntax into IR.

A kernel meets them in another order: the front end, the passes in `passes.pipeline`, and then the
analyses, once the range and the array layouts are known. `kernels.backends` generates the code.
"""
