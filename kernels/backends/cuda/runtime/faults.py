"""Faults on a GPU. A kernel leaves one in a record there, and the host raises it when it looks."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from undertow.kernels.memory.monitor import current_monitor
from undertow.kernels.memory.storage import Storage

from .driver import Driver


class Faults:
    """Threads share the record. So all who have launched since the last look get its fault."""

    NBYTES = 16

    def __init__(self, driver: Driver, record: Storage, lock: Any) -> None:
        self.record = record
        self._driver, self._lock = driver, lock
        self._expected: dict[int, Callable[[int], Exception]] = {}
        self._launchers: set[threading.Thread] = set()
        self._undelivered: dict[threading.Thread, Exception] = {}

    def expect(self, errors: dict[int, Callable[[int], Exception]]) -> None:
        """Note a launch, with the error for each code of each kernel in it that can fail."""
        self._expected |= errors
        if self._expected:
            self._launchers.add(threading.current_thread())

    def raise_any(self) -> None:
        if not (self._expected or self._undelivered):
            return
        with self._lock:
            if self._expected:
                self._look()
            error = self._undelivered.pop(threading.current_thread(), None)
        if error is not None:
            if (monitor := current_monitor()) is not None:
                monitor.note_failure(error)
            raise error

    def _look(self) -> None:
        words = (ctypes.c_int64 * 2)()
        self._driver.download(ctypes.addressof(words), self.record.address, self.NBYTES)
        kernel, complement = words
        if kernel:
            self._driver.zero(self.record.address, self.NBYTES)
            for thread in {*self._launchers, threading.current_thread()}:
                if thread.is_alive():
                    self._undelivered.setdefault(thread, self._expected[kernel](~complement))
        self._expected.clear()
        self._launchers.clear()
