"""The `undertow` command: its options, its subcommands and what they print.

It may import every other folder of the package, and none of them imports it.
"""

from .entry_point import main

__all__ = ["main"]
