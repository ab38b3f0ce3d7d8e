"""Reporting faults, which are the run-time checks that fail on a GPU.

A kernel cannot raise an exception. It writes its id and a fault code to a record in GPU memory, and
the host raises the error when it next reads that record.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import TypeAlias

from undertow.kernels.memory.monitor import current_monitor
from undertow.kernels.memory.storage import Block

from .driver import Driver

#: A function that returns the exception for a kernel's fault code.
ErrorFactory: TypeAlias = Callable[[int], Exception]

_NBYTES = 16  # two words: the id of the kernel, and the bitwise complement of its fault code


class FaultRecord:
    """One GPU's fault record, with the errors that its contents may stand for.

    All host threads share the record. So a fault is raised in every thread that has launched a
    kernel since the record was last read.
    """

    def __init__(self, driver: Driver, lock: threading.RLock) -> None:
        self._block: Block | None = None
        self._driver, self._lock = driver, lock
        self._expected: dict[int, ErrorFactory] = {}
        self._launching_threads: set[threading.Thread] = set()
        self._undelivered: dict[threading.Thread, Exception] = {}

    @property
    def address(self) -> int:
        """Where the record is. It is made on first use, so that an idle GPU holds nothing."""
        with self._lock:
            if self._block is None:
                block = self._driver.allocate(_NBYTES)
                self._driver.zero(block[1], _NBYTES)
                self._block = block
            return self._block[1]

    def expect(self, errors: dict[int, ErrorFactory]) -> None:
        """Note that this thread launches work. `errors` has, by id, the kernels that can fail."""
        self._expected |= errors
        if self._expected:
            self._launching_threads.add(threading.current_thread())

    def raise_any(self) -> None:
        """Raise this thread's pending error, if any. Wait only if a queued kernel could fail."""
        if not (self._expected or self._undelivered):
            return
        with self._lock:
            if self._expected:
                self._poll()
            error = self._undelivered.pop(threading.current_thread(), None)
        if error is not None:
            if (monitor := current_monitor()) is not None:
                monitor.note_failure(error)
            raise error

    def _poll(self) -> None:
        """Read and clear the record, and keep its error for each thread that is affected."""
        words = (ctypes.c_int64 * 2)()
        self._driver.download(ctypes.addressof(words), self.address, _NBYTES)
        kernel, complement = words
        if kernel:
            self._driver.zero(self.address, _NBYTES)
            for thread in {*self._launching_threads, threading.current_thread()}:
                if thread.is_alive():
                    self._undelivered.setdefault(thread, self._expected[kernel](~complement))
        self._expected.clear()
        self._launching_threads.clear()
