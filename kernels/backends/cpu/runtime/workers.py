"""Processes that compile kernels in the background, before they are needed.

They are processes because llvmlite lets only one thread use LLVM at a time. `multiprocessing` would
either fork a process that has threads, or run the user's script again in each worker. A worker only
saves time: whoever needs a result that no worker has delivered computes it itself.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

_MOST_WORKERS = 4  # tracing, which is serial, keeps no more than this busy
_IDLE_SECONDS = 5  # a worker exits when it has had no job for this long


def serve() -> None:
    """Run the pickled jobs on standard input until None comes, and write each result out."""
    results, sys.stdout = sys.stdout.buffer, sys.stderr
    while job := pickle.load(sys.stdin.buffer):
        pickle.dump(job(), results)
        results.flush()


class Workers:
    """A queue of jobs, and the processes that take them. Each process has a thread to feed it."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], bytes], Future[bytes | None]]]
        self._jobs = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, job: Callable[[], bytes], workers: int) -> Future[bytes | None]:
        """Queue a job, which must pickle, and start another worker if there are fewer than asked.

        The result is None if the worker failed. Cancel the future to take the job back.
        """
        future: Future[bytes | None] = Future()
        self._jobs.put((job, future))
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) < min(workers, _MOST_WORKERS):
            thread = threading.Thread(target=self._feed, name="undertow compiler", daemon=True)
            with contextlib.suppress(RuntimeError):  # the system allows no more threads
                thread.start()
                self._threads.append(thread)
        return future

    def _feed(self) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.PickleError), _start() as process:
            assert process.stdin and process.stdout
            atexit.register(_kill, process, os.getpid())
            with contextlib.suppress(queue.Empty):
                while True:
                    job, future = self._jobs.get(timeout=_IDLE_SECONDS)
                    if future.set_running_or_notify_cancel():
                        _run(job, future, process.stdin, process.stdout)
            pickle.dump(None, process.stdin)


def _start() -> subprocess.Popen[bytes]:
    if not sys.executable or hasattr(sys, "frozen"):
        raise OSError("this program has no Python interpreter that it can start")
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"},
    )


def _kill(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:  # and not a forked child, which inherits its exit handlers
        process.kill()


def _run(job: Callable[[], bytes], future: Future[bytes | None], jobs: Any, results: Any) -> None:
    result = None
    try:
        pickle.dump(job, jobs)
        jobs.flush()
        result = pickle.load(results)
    finally:
        future.set_result(result)
