"""Callbacks that write files share this base class, and these helpers for safe writes."""

from __future__ import annotations

import contextlib
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from undertow.kernels.extend import SINGLE_PROCESS, Ranks
from undertow.model.models.base import Model

from .locks import exclusive


class SimulationLike(Protocol):
    """The attributes that a writer reads from the `Simulation` that calls it."""

    model: Model
    dt: float
    stop_time: float
    callbacks: Sequence[Callable[[Any], None]]


_MIN_INTERVAL = 1e-12  # s


class Writer:
    """The base class of callbacks that write to one file on a schedule.

    A simulation enters `reserved`, calls `start`, and then calls the writer with the model after
    every step. The writer is due at the first step that reaches each multiple of `interval`, in
    seconds of model time.
    """

    def __init__(self, path: str | os.PathLike[str], interval: float) -> None:
        if not _MIN_INTERVAL <= interval < math.inf:
            raise ValueError(
                f"interval must be a positive number of seconds, {_MIN_INTERVAL:g} or more, "
                f"not {interval}"
            )
        self.path, self.interval = Path(path).expanduser(), interval
        self._intervals: int | None = None  # whole intervals elapsed at the last call
        self._stop_time = math.inf

    @contextlib.contextmanager
    def reserved(self, simulation: SimulationLike) -> Iterator[None]:
        """Lock the file against other runs for the length of a `with` block.

        `Simulation.run` enters this for all its writers before it starts any, so a run that one
        writer rejects writes nothing. Missing parent folders are created.

        Parameters
        ----------
        simulation : Simulation
            The simulation that is about to run.

        Raises
        ------
        OSError
            If the file cannot be written, is locked by another run, or must not be replaced.
        """
        ranks = simulation.model.grid.arch.ranks
        with contextlib.ExitStack() as stack:
            ranks.run_on_root(self._check_writable)
            ranks.run_on_root(lambda: stack.enter_context(exclusive(self.path)))
            self._check_existing_file(simulation.model)
            yield

    def _check_existing_file(self, model: Model) -> None:
        """Raise if an existing file must not be written. By default, any may be."""

    def start(self, simulation: SimulationLike) -> None:
        """Start the schedule from the model's time. `Simulation.run` calls this before any step.

        Parameters
        ----------
        simulation : Simulation
            The simulation that is about to run.
        """
        model = simulation.model
        model.grid.arch.ranks.run_on_root(self._check_writable)
        self._intervals, self._stop_time = self._count_intervals(model.time), simulation.stop_time

    def _check_writable(self) -> None:
        with reporting_failure(self.path):
            if self.path.is_dir():
                raise IsADirectoryError(0, "it is a folder")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path.parent).close()

    def _count_intervals(self, time: float) -> int:
        return math.floor(time / self.interval + 1e-9)

    def _is_due(self, model: Model) -> bool:
        """Return whether a multiple of `interval` has been reached since the last call."""
        if self._intervals is None:
            raise RuntimeError("put the writer itself among the callbacks of a Simulation")
        before, self._intervals = self._intervals, self._count_intervals(model.time)
        return self._intervals > before


def without_writers(callbacks: Iterable[Callable[[Any], None]]) -> list[Callable[[Any], None]]:
    """Return the callbacks that are not writers, for repeated runs that must write no files."""
    return [callback for callback in callbacks if not isinstance(callback, Writer)]


@contextlib.contextmanager
def reporting_failure(path: Path) -> Iterator[None]:
    """Re-raise any `OSError` from the block with a message that names `path`."""
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


def write_chunks(file: BinaryIO, chunks: Iterable[bytes]) -> None:
    """Write the chunks, and return only once they are on the disk."""
    file.writelines(chunks)
    file.flush()
    os.fsync(file.fileno())


def write_on_root(ranks: Ranks, write: Callable[[], None], chunks: Iterable[bytes]) -> None:
    """Call `write` on rank 0, and make the other ranks wait for it.

    `write` must consume `chunks`. The other ranks iterate over them too, because producing a chunk
    may gather data from every rank.
    """
    if ranks.rank == 0:
        write()
    else:
        for _ in chunks:
            pass
    ranks.allgather(None)  # a barrier


def replace_file(path: Path, chunks: Iterable[bytes], ranks: Ranks = SINGLE_PROCESS) -> None:
    """Write a file atomically, so that `path` has either all its old contents or all the new."""
    partial = path.with_name(f".{path.name}.partial")

    def write() -> None:
        with reporting_failure(path):
            try:
                with partial.open("wb") as file:
                    write_chunks(file, chunks)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    write_on_root(ranks, write, chunks)
