"""`gallery` holds ready-made experiments: short scripts to run by name, or to copy and edit.

Each defines a function `experiment(...)` that returns an `Experiment`. `undertow list` prints the
script's one-line docstring, and `--set` sets the function's parameters. The scripts import only
public names, as a user's own script does.
"""
