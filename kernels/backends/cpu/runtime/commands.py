"""The commands of a command list, and what fusion needs to know about each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from undertow.kernels.compiler.analysis.rows import OwnRow
from undertow.kernels.core.layout import Layout
from undertow.kernels.memory.places import Place, numbers


class Use(NamedTuple):
    """A command's use of the array whose index 0 is at `place`."""

    place: Place
    layout: Layout
    row: OwnRow | None
    writes: bool


class Rows(NamedTuple):
    """The rows of a command that can run on any band of them, and its work in operations."""

    range: range
    uses: Sequence[Use]
    operations: int


class Fill(NamedTuple):
    """The bytes that a command sets to those of `source`, or to zero if that is None."""

    target: Place
    source: Place | None
    nbytes: int

    @property
    def words(self) -> list[Place]:
        """The first words of its command: the target, the source, and whether it copies."""
        return [self.target, self.source or self.target, *numbers(self.source is not None)]


class Command(NamedTuple):
    """A call of `kernel(words, tile)` for each tile. Each word is the address of a place.

    If `kernel` is 0, it is a call of the Python function `host` with those addresses.
    """

    kernel: int
    words: Sequence[Place]
    tiles: int = 1
    colours: int = 1
    threads: int | None = None
    explain: Callable[[int], Exception] | None = None  # the error for a fault's code
    host: Callable[..., object] = bool
    rows: Rows | None = None
    fill: Fill | None = None
