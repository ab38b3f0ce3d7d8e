"""Run independent cases side by side, in forked processes or on MPI ranks.

A case is any object whose methods take and return picklable values. Small models spend their time
in Python, so threads would take turns. A forked process inherits the cases, which need not be
picklable. Each case stays with one worker, and so do its caches.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, TypeAlias

from undertow.kernels import CPU, Architecture
from undertow.kernels.extend import SINGLE_PROCESS, Ranks, available_threads, mpi

#: `call(numbers, method, *args)` calls a method of some of the cases, and lists what they return.
Caller: TypeAlias = Callable[..., list[Any]]
_Request: TypeAlias = tuple[Sequence[int], str, tuple[Any, ...]]


def in_turn(cases: Sequence[Any]) -> Caller:
    """Return a caller that runs the cases one after another, in this process."""
    return lambda numbers, method, *args: [getattr(cases[n], method)(*args) for n in numbers]


def sharing_ranks(grid_ranks: Sequence[Ranks], workers: int | None) -> Ranks:
    """Return the MPI ranks among which to deal out cases. A distributed grid has its own."""
    is_serial = len(grid_ranks) == 1 or workers == 1 or any(r.count > 1 for r in grid_ranks)
    return SINGLE_PROCESS if is_serial or mpi.launched_ranks() == 1 else mpi.world()


@contextlib.contextmanager
def side_by_side(
    cases: Sequence[Any],
    architectures: Sequence[Architecture],
    ranks: Ranks,
    workers: int | None,
    order: Sequence[int] | None = None,
) -> Iterator[Caller]:
    """Yield a caller that deals the cases out to `ranks`, or else to at most `workers` processes.

    `architectures` are those that the cases run on. The cases are dealt in the `order` of their
    numbers, so list the heavy ones first.
    """
    dealt = range(len(cases)) if order is None else order
    if ranks.count > 1:

        def on_ranks(numbers: Sequence[int], method: str, *args: Any) -> list[Any]:
            own = [n for n in dealt[ranks.rank :: ranks.count] if n in numbers]
            return _collected(numbers, ranks.allgather(_answer(cases, (own, method, args))))

        yield on_ranks
        return
    count = min(workers or available_threads(), len(cases))
    # Neither a GPU's context, MPI, JAX, PyTorch nor the system libraries of macOS survive a fork.
    can_fork = sys.platform == "linux" and mpi.launched_ranks() == 1
    can_fork &= not {"jax", "torch"} & sys.modules.keys()
    can_fork &= all(type(arch) is CPU for arch in architectures)
    if count < 2 or not can_fork or multiprocessing.current_process().daemon:
        yield in_turn(cases)
        return
    with contextlib.ExitStack() as stack:
        pipes = [stack.enter_context(_worker(cases, count)) for _ in range(count)]

        def in_processes(numbers: Sequence[int], method: str, *args: Any) -> list[Any]:
            try:
                for first, pipe in enumerate(pipes):
                    pipe.send(([n for n in dealt[first::count] if n in numbers], method, args))
                replies = [pipe.recv() for pipe in pipes]
            except (EOFError, ConnectionError):
                raise ChildProcessError(
                    "a process that ran a case has died, perhaps for lack of memory; use fewer "
                    "workers"
                ) from None
            return _collected(numbers, replies)

        yield in_processes


@contextlib.contextmanager
def _worker(cases: Sequence[Any], count: int) -> Iterator[Connection]:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    threads = max(1, available_threads() // count)
    process = context.Process(target=_serve, args=(cases, theirs, threads), daemon=True)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        process.start()  # Python warns of our idle threads, which a child starts afresh
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()
        ours.close()


def _serve(cases: Sequence[Any], pipe: Connection, threads: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        pipe.send(_answer(cases, pipe.recv()))


def _exit_with_parent() -> None:
    """End this worker if its parent is killed, since it shares the lock on the results."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _answer(cases: Sequence[Any], request: _Request) -> dict[int, Any]:
    """Return what each case returns or raises."""
    (numbers, method, args), answers = request, dict[int, Any]()
    for n in numbers:
        try:
            answers[n] = getattr(cases[n], method)(*args)
        except Exception as error:
            try:
                answers[n] = pickle.loads(pickle.dumps(error))
            except Exception:  # a user's own class of error may not travel
                answers[n] = RuntimeError(f"{type(error).__name__}: {error}")
    return answers


def _collected(numbers: Sequence[int], replies: Sequence[dict[int, Any]]) -> list[Any]:
    """Return the answers in the order of the cases, or raise the first error among them."""
    answers = {n: answer for reply in replies for n, answer in reply.items()}
    for n in numbers:
        if isinstance(answers[n], Exception):
            raise answers[n]
    return [answers[n] for n in numbers]
