"""File locks keep two processes from writing the same results."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from undertow.kernels.extend import warn


def lock_path(target: Path) -> Path:
    """Return the path of the hidden lock file: inside a folder, or beside a file."""
    return (
        target / ".undertow.lock" if target.is_dir() else target.with_name(f".{target.name}.lock")
    )


@contextlib.contextmanager
def exclusive(target: Path) -> Iterator[bool]:
    """Lock a file or a folder for writing, or raise `BlockingIOError` if another run holds it.

    Yields whether a lock file was already there, which means that an earlier run was killed. Such a
    file blocks nobody, because the operating system frees a lock when its process ends.
    """
    from filelock import FileLock, Timeout

    lock_file = lock_path(target)
    lock, was_stale = FileLock(lock_file, timeout=0), lock_file.exists()
    try:
        lock.acquire()
    except Timeout:
        raise BlockingIOError(
            f"{target} is being written by another run; wait for that to end, or write elsewhere"
        ) from None
    except (OSError, NotImplementedError):
        warn(
            f"{target} cannot be locked on this file system, so make sure no other run writes there"
        )
    try:
        yield was_stale
    finally:
        # Delete the file before releasing it. Afterwards it could be the next holder's lock.
        with contextlib.suppress(OSError):
            lock_file.unlink()
        lock.release()
