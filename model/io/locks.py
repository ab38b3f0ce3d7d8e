"""Keeping two processes from writing the same results."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from undertow.kernels.extend import warn


def lock_file_of(target: Path) -> Path:
    return (
        target / ".undertow.lock" if target.is_dir() else target.with_name(f".{target.name}.lock")
    )


@contextlib.contextmanager
def exclusive(target: Path) -> Iterator[bool]:
    """Hold the right to write a file or a folder, or raise. Gives whether a killed run had it.

    The operating system frees the lock when its process ends, so a file left behind blocks nobody.
    """
    from filelock import FileLock, Timeout

    lock_file = lock_file_of(target)
    lock, was_left = FileLock(lock_file, timeout=0), lock_file.exists()
    try:
        lock.acquire()
    except Timeout:
        raise BlockingIOError(
            f"{target} is being written by another run; wait for that to end, or write elsewhere"
        ) from None
    except (OSError, NotImplementedError):
        warn(f"{target} cannot be locked on this file system, so let no other run write there")
    try:
        yield was_left
    finally:
        # It goes while it is held, so that it cannot be taken from under the next holder.
        with contextlib.suppress(OSError):
            lock_file.unlink()
        lock.release()
