"""The `undertow` command: its options, its subcommands and what they print.

`entry_point` parses the arguments and calls a function in `commands`. `scripts` loads an
experiment's script, `jobs` builds it and manages its results folder, `forward` implements `undertow
run`, `doctor` implements `undertow doctor`, and `summaries` prints results. A new subcommand is a
function in `commands` and an entry in `entry_point._parser`.

This folder may import every other folder of the package, and none of them imports it.
"""

from .entry_point import main

__all__ = ["main"]
