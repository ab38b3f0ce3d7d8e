"""The constants through which the runtime's Python code and its compiled code communicate."""

# The places in the board, an array of 64-bit words that the threads share. Those that change often
# have a cache line to themselves.
YIELD, CORES, IN_USE, QUIT = range(4)
KERNEL, WORDS, FIRST, STEP, TILES, THREADS, POSTED = range(8, 15)
DONE, FAULT, OPEN = 16, 17, 24

#: What the replay loop reports in place of a fault's code when it stops to let Python run.
PAUSED = -2
