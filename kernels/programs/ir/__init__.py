"""The IR of programs: a `Batch` is a list of operations on slots, which stand for buffers.

A recorded `program`, a single launch and several steps of a loop all become batches, and so do
their derivatives. `passes` improves a batch, `lowering` turns it into a back end's command list,
`merging` joins several into one, and `printer` shows and verifies it. This folder imports nothing
from the rest of `programs`.
"""
