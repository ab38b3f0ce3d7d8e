"""The exception for input files that cannot be used."""

from __future__ import annotations


class InputFileError(ValueError):
    """An input file is missing or unreadable, or does not hold the data that is needed."""
