"""What the callbacks that write files share: a schedule, and never leaving half a file."""

from __future__ import annotations

import contextlib
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from undertow.kernels.extend import ALONE, Ranks
from undertow.model.models.base import Model

from .locks import exclusive


class SimulationLike(Protocol):
    """What a writer reads from the `Simulation` that calls it."""

    model: Model
    dt: float
    stop_time: float
    callbacks: Sequence[Callable[[Any], None]]


_SHORTEST_INTERVAL = 1e-12


class Writer:
    """Due at the first step to reach each multiple of `interval`, in the model's seconds."""

    def __init__(self, path: str | os.PathLike[str], interval: float) -> None:
        if not _SHORTEST_INTERVAL <= interval < math.inf:
            raise ValueError(
                f"interval must be a positive number of seconds, {_SHORTEST_INTERVAL:g} or more, "
                f"not {interval}"
            )
        self.path, self.interval = Path(path).expanduser(), interval
        self._intervals: int | None = None
        self._stop_time = math.inf

    @contextlib.contextmanager
    def reserved(self, simulation: SimulationLike) -> Iterator[None]:
        """Keep other runs from the file. Every writer may refuse here before any has written."""
        ranks = simulation.model.grid.arch.ranks
        with contextlib.ExitStack() as stack:
            ranks.once(self._require_writable)
            ranks.once(lambda: stack.enter_context(exclusive(self.path)))
            self._inspect(simulation.model)
            yield

    def _inspect(self, model: Model) -> None:
        """Raise if the file that is there may not be written."""

    def start(self, simulation: SimulationLike) -> None:
        model = simulation.model
        model.grid.arch.ranks.once(self._require_writable)
        self._intervals, self._stop_time = self._count(model.time), simulation.stop_time

    def _require_writable(self) -> None:
        with reporting_failure(self.path):
            if self.path.is_dir():
                raise IsADirectoryError(0, "it is a folder")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path.parent).close()

    def _count(self, time: float) -> int:
        return math.floor(time / self.interval + 1e-9)

    def _is_due(self, model: Model) -> bool:
        if self._intervals is None:
            raise RuntimeError("put the writer itself among the callbacks of a Simulation")
        before, self._intervals = self._intervals, self._count(model.time)
        return self._intervals > before


def without_writers(callbacks: Iterable[Callable[[Any], None]]) -> list[Callable[[Any], None]]:
    """For a run that is one of many."""
    return [callback for callback in callbacks if not isinstance(callback, Writer)]


@contextlib.contextmanager
def reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


def write_chunks(file: BinaryIO, chunks: Iterable[bytes]) -> None:
    """It returns once they are on the disk."""
    file.writelines(chunks)
    file.flush()
    os.fsync(file.fileno())


def on_first_rank(ranks: Ranks, write: Callable[[], None], chunks: Iterable[bytes]) -> None:
    """Rank 0 calls `write`, which takes the chunks. The others help to make those, and wait."""
    if ranks.rank == 0:
        write()
    else:
        for _ in chunks:
            pass
    ranks.of_each(None)


def replace_file(path: Path, chunks: Iterable[bytes], ranks: Ranks = ALONE) -> None:
    """Whatever happens, `path` has all its old contents or all the new."""
    partial = path.with_name(f".{path.name}.partial")

    def write() -> None:
        with reporting_failure(path):
            try:
                with partial.open("wb") as file:
                    write_chunks(file, chunks)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    on_first_rank(ranks, write, chunks)
