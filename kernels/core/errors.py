"""The exceptions and warnings of `kernels` and `ad`, which point to a line of the user's code."""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
import warnings
from dataclasses import dataclass

import numpy

_PACKAGE_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
MACHINERY = tuple(os.path.join(_PACKAGE_ROOT, name, "") for name in ("kernels", "ad"))
_SKIPPED_PATHS = (*MACHINERY, os.path.join(numpy.__path__[0], ""), contextlib.__file__)
_UNDERTOW_PATHS = (
    *MACHINERY,
    *(os.path.join(_PACKAGE_ROOT, name, "") for name in ("model", "experiments")),
)


@dataclass(frozen=True)
class Location:
    """A line of source code, with the chain of calls that led to it."""

    file: str
    line: int
    function: str
    caller: Location | None = None

    @property
    def is_internal(self) -> bool:
        """Whether the line is in `kernels` or `ad`, and so of no help in a message."""
        return self.file.startswith(MACHINERY)

    def chain(self) -> list[Location]:
        """Return this location and its callers, outermost first."""
        return [*(self.caller.chain() if self.caller else []), self]

    def __str__(self) -> str:
        heading = f'  File "{self.file}", line {self.line}, in {self.function}'
        text = linecache.getline(self.file, self.line).strip()
        return f"{heading}\n    {text}" if text else heading


def user_location() -> Location:
    """Return the innermost line on the call stack that is outside `kernels`, `ad` and NumPy."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_SKIPPED_PATHS):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def warn(message: str) -> None:
    """Issue a `UserWarning` that points to the line where the user's code called Undertow."""
    frame, level = sys._getframe(), 1
    while frame.f_back and (
        frame.f_code.co_filename.startswith((*_UNDERTOW_PATHS, *_SKIPPED_PATHS))
        or frame.f_code.co_qualname.startswith("__create_fn__")  # a dataclass's `__init__`
        or frame.f_globals.get("__name__") == "dataclasses"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class KernelError(Exception):
    """A kernel cannot be compiled, launched or differentiated as it is written.

    Undertow raises this error, or a subclass of it, wherever going on could give a wrong result.
    The message gives the cause, the line and usually a remedy.

    Parameters
    ----------
    cause : str
        What is wrong.
    location : Location, optional
        The line at fault. By default it is the user's line that called Undertow.
    kernel : str, optional
        The name of the kernel.

    Attributes
    ----------
    file : str
        The file that holds the line at fault.
    line : int
        The number of that line.
    """

    def __init__(
        self, cause: str, location: Location | None = None, kernel: str | None = None
    ) -> None:
        while location is not None and location.is_internal:
            location = location.caller
        location = location or user_location()
        super().__init__(cause, location, kernel)
        self.cause = cause
        self.location = location
        self.kernel = kernel
        self.file = location.file
        self.line = location.line

    def __str__(self) -> str:
        heading = f"kernel `{self.kernel}`: {self.cause}" if self.kernel else self.cause
        return "\n".join([heading, *map(str, self.location.chain())])


class ArgumentError(KernelError, ValueError):
    """A range, an option or an array cannot be used as it was given."""


class DeviceError(KernelError, RuntimeError):
    """A GPU or an MPI library cannot be used."""

    def __str__(self) -> str:
        return self.cause  # no line of the program is at fault


class BoundsError(KernelError, IndexError):
    """An index lies outside an array and its halo."""


class RaceError(KernelError):
    """Two work items use the same cell, so the result would depend on their order."""
