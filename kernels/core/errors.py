"""Refusals, and the place in the user's code that they point to."""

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
_BETWEEN_US_AND_THE_USER = (*MACHINERY, os.path.join(numpy.__path__[0], ""), contextlib.__file__)
_OURS = *MACHINERY, *(os.path.join(_PACKAGE_ROOT, name, "") for name in ("model", "experiments"))


@dataclass(frozen=True)
class Location:
    """A line of source, and the chain of calls that led to it."""

    file: str
    line: int
    function: str
    caller: Location | None = None

    @property
    def is_internal(self) -> bool:
        return self.file.startswith(MACHINERY)

    def chain(self) -> list[Location]:
        """This location and its callers, outermost first."""
        return [*(self.caller.chain() if self.caller else []), self]

    def __str__(self) -> str:
        heading = f'  File "{self.file}", line {self.line}, in {self.function}'
        text = linecache.getline(self.file, self.line).strip()
        return f"{heading}\n    {text}" if text else heading


def host_location() -> Location:
    """The line that called into the launch or derivative machinery."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_BETWEEN_US_AND_THE_USER):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def warn(message: str) -> None:
    """Give a `UserWarning` that points to the line where the user's code called Undertow."""
    frame, level = sys._getframe(), 1
    while frame.f_back and (
        frame.f_code.co_filename.startswith((*_OURS, *_BETWEEN_US_AND_THE_USER))
        or frame.f_code.co_qualname.startswith("__create_fn__")  # a dataclass's `__init__`
        or frame.f_globals.get("__name__") == "dataclasses"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class KernelError(Exception):
    """A refusal to compile, launch or differentiate. Gives the kernel, file and line."""

    def __init__(
        self, cause: str, location: Location | None = None, kernel: str | None = None
    ) -> None:
        if location is None or location.is_internal:
            location = host_location()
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
    """A range, option or array that cannot be used as given."""


class DeviceError(KernelError, RuntimeError):
    """A GPU that cannot be used."""

    def __str__(self) -> str:
        return self.cause  # no line of the program is at fault


class BoundsError(KernelError, IndexError):
    """An index outside an array and its halo."""


class RaceError(KernelError):
    """Two work items that touch one cell, where the order would matter."""
