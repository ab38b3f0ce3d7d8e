"""The implementation of `Ranks` with mpi4py, which never hangs when one rank fails.

Every MPI call is non-blocking. A rank that waits yields its core, and polls for the notice that
another rank sends when it fails or exits. The notice gives the number of operations that its sender
began. A rank that is waiting in a later operation therefore knows that it can never finish, and
stops too.
"""

from __future__ import annotations

import atexit
import ctypes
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
_SPINS, _YIELDS = 100, 20_000  # polls before a wait yields its core, and before it sleeps
_SLEEP_SECONDS = 1e-3


class Abandoned(BaseException):
    """Another rank has stopped. This is not an `Exception`, so ordinary handlers let it pass."""


class _Notice(NamedTuple):
    """The message that a rank sends to all the others when it fails or exits."""

    operations: int
    has_failed: bool


def launched_ranks() -> int:
    """Return the number of processes that `mpiexec` or `srun` started, without starting MPI."""
    sizes = {name: os.environ.get(name, "") for name in _SIZE_VARIABLES}
    # The shell of `srun --pty` passes its own task count on to every command that is typed in it.
    if "SLURM_PTY_PORT" in os.environ and os.environ.get("SLURM_TASK_PID") != str(os.getpid()):
        inherited = sizes.pop("SLURM_STEP_NUM_TASKS")
        if sizes["PMI_SIZE"] == inherited and "MPI_LOCALNRANKS" not in os.environ:
            del sizes["PMI_SIZE"]  # it is from Slurm too, and not from MPICH's `mpiexec`
    return next((int(size) for size in sizes.values() if size.isdecimal()), 1)


def _is_cuda_aware(mpi: Any) -> bool:
    """Return whether the MPI library takes device memory, as the user or else the library says."""
    if (chosen := os.environ.get("UNDERTOW_CUDA_AWARE_MPI", "")) not in ("", "0", "1"):
        raise DeviceError(f"UNDERTOW_CUDA_AWARE_MPI must be 0 or 1, not {chosen!r}")
    if chosen:
        return chosen == "1"
    # This extension of Open MPI and MPICH is found in the library that mpi4py is linked with.
    query = getattr(ctypes.CDLL(mpi.__file__), "MPIX_Query_cuda_support", None)
    return query is not None and query() == 1


@functools.cache
def world() -> World:
    """Start MPI if need be, and return the group of all ranks."""
    return World()


class World(Ranks):
    """All the ranks of `MPI.COMM_WORLD`, on private duplicates of that communicator."""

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
        self._received: dict[int, _Notice] = {}
        self._all_notices: list[_Notice] | None = None

        machine, cores = MPI.Get_processor_name(), usable_cores()
        everyone = self.allgather((machine, cores))
        neighbours = [theirs for name, theirs in everyone if name == machine]
        self.node_rank = sum(name == machine for name, _ in everyone[: self.rank])
        self.ranks_per_node = len(neighbours)
        self.is_cuda_aware = _is_cuda_aware(MPI)
        sharers = sum(bool(cores & theirs) for theirs in neighbours)
        self.threads = max(1, int(min(len(cores), cpu_quota())) // sharers)
        if self.count > 1:
            os.environ.setdefault("OMP_NUM_THREADS", str(self.threads))
            sys.excepthook = functools.partial(self._excepthook, sys.excepthook)
            atexit.register(self._at_exit)

    def _wait(self, *requests: Any) -> None:
        """Wait for requests to complete, or raise `Abandoned` if they never can."""
        self._operations += 1
        for turn in itertools.count(1):
            if self._mpi.Request.Testall(requests):
                return
            if turn > _SPINS:
                time.sleep(
                    _SLEEP_SECONDS
                ) if turn > _YIELDS or os.name != "posix" else os.sched_yield()
                self._poll_notices()
                if any(notice.operations < self._operations for notice in self._received.values()):
                    self._unfinished = requests  # MPI may yet write to their memory
                    raise Abandoned

    def _poll_notices(self) -> None:
        """Receive at most one notice from each rank, since it may already have sent a later one."""
        if self._notices.Iprobe():
            for rank in set(range(self.count)) - self._received.keys():
                if self._notices.Iprobe(rank):
                    self._received[rank] = self._notices.recv(source=rank)

    def _gather(self, value: Any, only_to_first: bool) -> list[Any]:
        mine = np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)
        mine, sizes = np.pad(mine, (0, -mine.size % 8)).view(np.int64), np.empty(self.count, int)
        self._wait(self._data.Iallgather(np.array([mine.size]), sizes))
        every = np.empty(0 if only_to_first and self.rank else sizes.sum(), np.int64)
        gather = self._data.Igatherv if only_to_first else self._data.Iallgatherv
        self._wait(gather(mine, (every, sizes.tolist())))
        pieces = np.split(every, np.cumsum(sizes)[:-1]) if every.size else []
        return [pickle.loads(piece.data) for piece in pieces]

    def allgather(self, value: Any) -> list[Any]:
        """Return a list of every rank's value, in the order of the ranks."""
        return self._gather(value, only_to_first=False)

    def gather_to_root(self, value: Any) -> list[Any] | None:
        """Return a list of every rank's value on rank 0, and None on the other ranks."""
        return self._gather(value, only_to_first=True) or None

    def add(self, cells: NDArray[Any]) -> None:
        """Replace a contiguous array, in place, with its sum over the ranks."""
        self._wait(self._data.Iallreduce(self._mpi.IN_PLACE, cells.reshape(-1)))

    def swap(self, sent: Any, received: Any, segments: Sequence[Segment]) -> None:
        """Exchange each segment of two flat arrays with its rank, in one message each way."""
        requests = []
        for rank, start, stop in segments:
            requests.append(self._data.Irecv(received[start:stop], rank))
            requests.append(self._data.Isend(sent[start:stop], rank))
        self._wait(*requests)

    def _exchange_notices(self, error: BaseException | None) -> list[_Notice]:
        """Return every rank's notice, waiting until all have failed, been abandoned or exited."""
        if self._all_notices is None:
            has_failed = error is not None and not isinstance(error, Abandoned)
            notice = _Notice(self._operations, has_failed)
            sends = [self._notices.isend(notice, rank) for rank in range(self.count)]
            while len(self._received) < self.count:
                time.sleep(_SLEEP_SECONDS)
                self._poll_notices()
            self._mpi.Request.waitall(sends)
            self._all_notices = [self._received.pop(rank) for rank in range(self.count)]
        return self._all_notices

    def all_failed(self, error: BaseException) -> bool:
        """Return whether every rank has had an error here. Only then is it safe to carry on."""
        if have_all := set(self._exchange_notices(error)) == {_Notice(self._operations, True)}:
            self._all_notices = None
        return have_all

    def should_report(self, error: BaseException) -> bool:
        """Return True on the lowest rank that has failed, so that an error is printed once."""
        failures = [rank for rank, n in enumerate(self._exchange_notices(error)) if n.has_failed]
        return failures[:1] == [self.rank]

    def _excepthook(self, hook: Any, kind: Any, error: BaseException, traceback: Any) -> None:
        if self.should_report(error):
            hook(kind, error, traceback)

    def _at_exit(self) -> None:
        """At exit, abort the job if another rank is left waiting for this one."""
        if self._mpi.Is_finalized():
            return
        counts, failures = zip(*self._exchange_notices(None), strict=True)
        if len(set(counts)) == 1:
            return
        if not any(failures) and self.rank == counts.index(min(counts)):
            print(f"undertow: rank {self.rank} ended while others waited for it", file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
        self._notices.Barrier()
        time.sleep(0.2)  # for the launcher to pass the message on
        self._data.Abort(1)  # MPI cannot end in good order with operations unfinished
