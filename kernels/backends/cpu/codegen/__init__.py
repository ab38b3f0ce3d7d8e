"""Code generation for the CPU turns a kernel's IR into LLVM IR, as text.

`loops` cuts the range into tiles for threads, and `emit` builds the function that runs one tile.
Its innermost loop runs along a row, on several work items at once, one in each lane of a vector.
That is always valid, because the compiler has proved that work items do not race. So LLVM has
nothing left to discover, and needs only to select instructions, which keeps compilation short.
"""
