"""The exception for input files that cannot be used."""

from __future__ import annotations


class InputFileError(ValueError):
    """A file that is missing or unreadable, or does not hold what is needed."""
