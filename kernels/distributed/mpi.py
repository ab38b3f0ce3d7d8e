"""Every call of MPI.

No call blocks. A rank that waits offers up its core, and looks for the notice that another sends
when it fails or ends. A notice counts the operations that its sender began, so whoever waits in a
later one knows that it can never finish, and stops too.
"""

from __future__ import annotations

import atexit
import functools
import itertools
import os
import pickle
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from undertow.kernels.backends.cpu.runtime.limits import cpu_quota, usable_cores
from undertow.kernels.core.errors import DeviceError
from undertow.kernels.core.ranks import Ranks, Segment

_SIZE_VARIABLES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
_SPINS, _YIELDS = 100, 20_000  # before a wait offers up its core, and before it sleeps
_NAP = 1e-3  # s


class Abandoned(BaseException):
    """Another rank has stopped. It is no `Exception`, so that nothing carries on after it."""


class _Notice(NamedTuple):
    operations: int
    has_failed: bool


def launched_ranks() -> int:
    """How many processes `mpiexec` or `srun` has started, without starting MPI."""
    sizes = {name: os.environ.get(name, "") for name in _SIZE_VARIABLES}
    # The shell of `srun --pty` passes its own task count on to every command that is typed in it.
    if "SLURM_PTY_PORT" in os.environ and os.environ.get("SLURM_TASK_PID") != str(os.getpid()):
        inherited = sizes.pop("SLURM_STEP_NUM_TASKS")
        if sizes["PMI_SIZE"] == inherited and "MPI_LOCALNRANKS" not in os.environ:
            del sizes["PMI_SIZE"]  # it is from Slurm too, and not from MPICH's `mpiexec`
    return next((int(size) for size in sizes.values() if size.isdecimal()), 1)


@functools.cache
def world() -> World:
    return World()


class World(Ranks):
    def __init__(self) -> None:
        os.environ.setdefault("MPIR_CVAR_SUPPRESS_ABORT_MESSAGE", "1")
        try:
            import mpi4py

            # One thread calls MPI at a time. A higher level is slower, and some libraries lack it.
            vars(mpi4py.rc).setdefault("thread_level", "serialized")
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise DeviceError(
                "running on several ranks needs mpi4py and an MPI library. In a checkout of "
                'Undertow, run `pip install ".[mpi]"`, and `pip install mpich` if there is no MPI'
            ) from error
        self._mpi, self._data, self._notices = MPI, MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
        self.rank, self.count = self._data.rank, self._data.size
        if self.count == 1 < launched_ranks():
            raise DeviceError(
                f"{launched_ranks()} processes were started, but MPI sees one; start them with the "
                "`mpiexec` of the library that mpi4py uses"
            )
        self._operations = 0
        self._heard: dict[int, _Notice] = {}
        self._verdict: list[_Notice] | None = None

        machine, cores = MPI.Get_processor_name(), usable_cores()
        neighbours = [theirs for name, theirs in self.of_each((machine, cores)) if name == machine]
        self.on_this_machine = len(neighbours)
        sharers = sum(bool(cores & theirs) for theirs in neighbours)
        self.threads = max(1, int(min(len(cores), cpu_quota())) // sharers)
        if self.count > 1:
            os.environ.setdefault("OMP_NUM_THREADS", str(self.threads))
            sys.excepthook = functools.partial(self._show, sys.excepthook)
            atexit.register(self._leave)

    def _wait(self, *requests: Any) -> None:
        self._operations += 1
        for turn in itertools.count(1):
            if self._mpi.Request.Testall(requests):
                return
            if turn > _SPINS:
                time.sleep(_NAP) if turn > _YIELDS or os.name != "posix" else os.sched_yield()
                self._listen()
                if any(notice.operations < self._operations for notice in self._heard.values()):
                    self._unfinished = requests  # MPI may yet write to their memory
                    raise Abandoned

    def _listen(self) -> None:
        """One notice from each rank at a time, since it may have gone on to send another."""
        if self._notices.Iprobe():
            for rank in set(range(self.count)) - self._heard.keys():
                if self._notices.Iprobe(rank):
                    self._heard[rank] = self._notices.recv(source=rank)

    def _gathered(self, value: Any, only_to_first: bool) -> list[Any]:
        mine = np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)
        mine, sizes = np.pad(mine, (0, -mine.size % 8)).view(np.int64), np.empty(self.count, int)
        self._wait(self._data.Iallgather(np.array([mine.size]), sizes))
        every = np.empty(0 if only_to_first and self.rank else sizes.sum(), np.int64)
        gather = self._data.Igatherv if only_to_first else self._data.Iallgatherv
        self._wait(gather(mine, (every, sizes.tolist())))
        pieces = np.split(every, np.cumsum(sizes)[:-1]) if every.size else []
        return [pickle.loads(piece.data) for piece in pieces]

    def of_each(self, value: Any) -> list[Any]:
        return self._gathered(value, only_to_first=False)

    def to_first(self, value: Any) -> list[Any] | None:
        return self._gathered(value, only_to_first=True) or None

    def add(self, cells: NDArray[Any]) -> None:
        self._wait(self._data.Iallreduce(self._mpi.IN_PLACE, cells.reshape(-1)))

    def swap(self, cells: NDArray[Any], segments: Sequence[Segment]) -> None:
        sent, requests = cells.copy(), []
        for rank, start, stop in segments:
            requests.append(self._data.Irecv(cells[start:stop], rank))
            requests.append(self._data.Isend(sent[start:stop], rank))
        self._wait(*requests)

    def _compare_notices(self, error: BaseException | None) -> list[_Notice]:
        """Returns once every rank has failed, been abandoned or ended."""
        if self._verdict is None:
            has_failed = error is not None and not isinstance(error, Abandoned)
            notice = _Notice(self._operations, has_failed)
            sends = [self._notices.isend(notice, rank) for rank in range(self.count)]
            while len(self._heard) < self.count:
                time.sleep(_NAP)
                self._listen()
            self._mpi.Request.waitall(sends)
            self._verdict = [self._heard.pop(rank) for rank in range(self.count)]
        return self._verdict

    def all_failed(self, error: BaseException) -> bool:
        if have_all := set(self._compare_notices(error)) == {_Notice(self._operations, True)}:
            self._verdict = None
        return have_all

    def should_report(self, error: BaseException) -> bool:
        failures = [rank for rank, n in enumerate(self._compare_notices(error)) if n.has_failed]
        return failures[:1] == [self.rank]

    def _show(self, hook: Any, kind: Any, error: BaseException, traceback: Any) -> None:
        if self.should_report(error):
            hook(kind, error, traceback)

    def _leave(self) -> None:
        if self._mpi.Is_finalized():
            return
        counts, failures = zip(*self._compare_notices(None), strict=True)
        if len(set(counts)) == 1:
            return
        if not any(failures) and self.rank == counts.index(min(counts)):
            print(f"undertow: rank {self.rank} ended while others waited for it", file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
        self._notices.Barrier()
        time.sleep(0.2)  # for the launcher to pass the message on
        self._data.Abort(1)  # MPI cannot end in good order with operations unfinished
