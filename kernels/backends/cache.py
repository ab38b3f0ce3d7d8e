"""The disk cache: machine code, stored under a hash of everything that it depends on.

An entry starts with a checksum and appears by a rename, so reading one needs no lock.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

# How many kernels this process has "compiled", and how many it has "loaded" from disk.
statistics: Counter[str] = Counter()

_CHECKSUM_BYTES = 32
_LONGEST_WAIT = 60  # seconds, for another process that is compiling the same kernel


def directory() -> Path:
    """Return the cache's folder, which is in `$UNDERTOW_CACHE` or the user's cache folder."""
    if not (wanted := os.environ.get("UNDERTOW_CACHE")):
        import platformdirs

        wanted = platformdirs.user_cache_dir("undertow")
    return Path(wanted).expanduser().absolute() / "kernels"


def digest(source: str, toolchain: str) -> str:
    """Return the name under which the machine code of this source is stored."""
    return hashlib.sha256(f"{toolchain}\n{source}".encode()).hexdigest()[:32]


def _entry(source: str, toolchain: str) -> Path:
    return directory() / f"{digest(source, toolchain)}.bin"


def contains(source: str, toolchain: str) -> bool:
    """Return whether there is an entry for this source, without checking that it is intact."""
    return os.path.exists(_entry(source, toolchain))


def load_binary(source: str, toolchain: str, build: Callable[[str], bytes]) -> bytes:
    """Return the result of `build(source)`, which is called only if there is no intact entry."""
    path = _entry(source, toolchain)
    if (binary := _read(path)) is None:
        with _building(path):
            if (binary := _read(path)) is None:  # or another process has just built it
                binary = build(source)
                statistics["compiled"] += 1
                _store(path, binary)
                return binary
    statistics["loaded"] += 1
    return binary


def _checksum(path: Path, binary: bytes) -> bytes:
    """Hash the name too, so that one kernel's entry cannot pass for another's."""
    return hashlib.sha256(path.name.encode() + binary).digest()


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if _checksum(path, binary := entry[_CHECKSUM_BYTES:]) == entry[:_CHECKSUM_BYTES]:
            return binary
    return None


def _store(path: Path, binary: bytes) -> None:
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(_checksum(path, binary) + binary)
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        _warn_once(path.parent, error.strerror)


@cache
def _warn_once(folder: Path, cause: str) -> None:
    warnings.warn(
        f"cannot write the kernel cache in {folder} ({cause}), so the next run will compile "
        "again; set UNDERTOW_CACHE to a folder that you can write",
        stacklevel=1,
    )


@contextlib.contextmanager
def _building(entry: Path) -> Iterator[None]:
    """Lock an entry. That only saves compiling twice, so the work goes on if it fails."""
    from filelock import FileLock

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # a timeout is an OSError
            entry.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(entry.with_suffix(".lock"), timeout=_LONGEST_WAIT))
        yield
