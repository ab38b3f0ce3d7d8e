"""Writing LLVM IR: a builder of instructions, and the instructions for each operation."""
