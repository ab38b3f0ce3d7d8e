"""`program`: launches recorded once, and replayed from compiled code."""
