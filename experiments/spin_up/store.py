"""The disk cache of spun-up states, which is a folder of restart files for each key."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from undertow.kernels.extend import Ranks, cache, warn
from undertow.model import load_restart, save_restart
from undertow.model.models.base import Model

log = logging.getLogger("undertow")
_ENTRY = re.compile(r"(?P<kind>finished|unfinished)_(?P<time>[-+.e\d]+)_(?P<checksum>\w+)\.nc")


def folder() -> Path:
    """Return the folder of all spin-ups, which lies beside that of the compiled kernels."""
    return cache.directory().with_name("spin-ups")


def checksum(path: Path) -> str:
    """Return a short hash of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


class Store:
    """The saved states of one spin-up, at different times. Every rank must make the same calls.

    A file's name holds its model time and its checksum, and it appears by a rename.
    """

    def __init__(self, key: str, ranks: Ranks) -> None:
        self._folder = ranks.run_on_root(lambda: folder() / key[:32])
        self._ranks, self._is_writable = ranks, False

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other process that is running this spin-up, and allow `save`."""
        with contextlib.ExitStack() as stack:
            self._is_writable = self._ranks.run_on_root(lambda: self._lock(stack))
            yield

    def _lock(self, stack: contextlib.ExitStack) -> bool:
        from filelock import FileLock, Timeout

        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
            lock = FileLock(self._folder / "lock")
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                log.warning("another process is running this spin-up, so this one waits for it")
                stack.enter_context(lock.acquire())
        except (OSError, NotImplementedError) as error:
            self._warn_unwritable(error)
            return False
        return True

    def _warn_unwritable(self, error: Exception) -> None:
        warn(
            f"cannot keep the spin-up in {self._folder} ({error}), so it will be run again next "
            "time; set UNDERTOW_CACHE to a folder that you can write"
        )

    def _entries(self) -> list[tuple[float, Path, re.Match[str]]]:
        """Return the time, the path and the parsed name of each file, with the latest first."""
        with contextlib.suppress(OSError):
            names = ((path, _ENTRY.fullmatch(path.name)) for path in self._folder.iterdir())
            return sorted([(float(m["time"]), path, m) for path, m in names if m], reverse=True)
        return []

    def _latest_intact(self, is_usable: Callable[[float], bool]) -> Path | None:
        for time, path, name in self._entries():
            with contextlib.suppress(OSError):
                if is_usable(time):
                    if checksum(path) == name["checksum"]:
                        return path
                    log.warning("%s is damaged, so it is made again", path)
                    path.unlink()
        return None

    def load(self, model: Model, is_usable: Callable[[float], bool]) -> bool:
        """Load the latest intact state whose time `is_usable`, and return whether there is one."""
        path = self._ranks.run_on_root(lambda: self._latest_intact(is_usable))
        if path is None or self._ranks.any(not path.exists()):
            return False
        load_restart(model, path)
        return True

    def save(self, model: Model, *, is_finished: bool) -> None:
        """Add the model's state, in place of the earlier states of unfinished runs."""
        if not self._is_writable:
            return
        staged = self._folder / "staged.nc"

        def publish() -> None:
            kind = "finished" if is_finished else "unfinished"
            staged.replace(self._folder / f"{kind}_{float(model.time)!r}_{checksum(staged)}.nc")
            for time, path, name in self._entries():
                if name["kind"] == "unfinished" and time < model.time:
                    path.unlink(missing_ok=True)

        try:
            save_restart(model, staged)
            self._ranks.run_on_root(publish)
        except OSError as error:
            if not self._ranks.all_failed(error):
                raise
            self._is_writable = False
            self._warn_unwritable(error)
