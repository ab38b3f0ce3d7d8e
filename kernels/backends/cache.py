"""The disk cache: generated code, stored under a hash of everything that they depend on."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType

# How many kernels this process has "compiled", and how many it has "loaded" from disk.
statistics: Counter[str] = Counter()


def directory() -> Path:
    """`$UNDERTOW_CACHE`, or the user's cache folder."""
    if not (wanted := os.environ.get("UNDERTOW_CACHE")):
        import platformdirs

        wanted = platformdirs.user_cache_dir("undertow")
    return _writable(Path(wanted).expanduser().absolute() / "kernels")


@cache
def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        warnings.warn(
            f"cannot write the kernel cache in {folder} ({error.strerror}), so every run will "
            "compile afresh; set UNDERTOW_CACHE to a folder that you can write",
            stacklevel=1,
        )
        folder = Path(tempfile.mkdtemp(prefix="undertow-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _digest(source: str, toolchain: str) -> str:
    return hashlib.sha256(f"{toolchain}\n{source}".encode()).hexdigest()[:32]


def load_binary(source: str, toolchain: str, build: Callable[[str], bytes]) -> bytes:
    """`build(source)`. An entry starts with its own hash, so a damaged one is built again."""
    path = directory() / f"{_digest(source, toolchain)}.bin"
    if (binary := _intact(path)) is None:
        with _lock(path):
            if (binary := _intact(path)) is None:  # or another process has just built it
                binary = build(source)
                statistics["compiled"] += 1
                _store(path, binary)
                return binary
    statistics["loaded"] += 1
    return binary


def _intact(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(entry[32:]).digest() == entry[:32]:
            return entry[32:]
    return None


def _store(path: Path, binary: bytes) -> None:
    with contextlib.suppress(OSError):
        partial = path.with_suffix(".partial")
        partial.write_bytes(hashlib.sha256(binary).digest() + binary)
        partial.replace(path)


def _lock(entry: Path) -> contextlib.AbstractContextManager[object]:
    from filelock import FileLock

    entry.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(entry.with_suffix(".lock"))


def load_module(source: str, toolchain: str) -> tuple[ModuleType, bool]:
    """Run `source` as a module in a folder of its own, where numba keeps its machine code.

    Also says whether that was new to this process.
    """
    digest = _digest(source, toolchain)
    name = f"undertow_kernel_{digest}"
    if name in sys.modules:
        return sys.modules[name], False
    folder = directory() / digest
    with _lock(folder):
        had_entry = folder.exists()
        try:
            return _execute(name, folder / f"{name}.py", source), True
        except Exception:
            if not had_entry:
                raise
        # A damaged entry costs a compilation, not the run.
        shutil.rmtree(folder)
        return _execute(name, folder / f"{name}.py", source), True


def _execute(name: str, path: Path, source: str) -> ModuleType:
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(source, encoding="utf-8")
        partial.replace(path)
    module = ModuleType(name)
    module.__file__ = str(path)
    sys.modules[name] = module  # numba looks the module up while it loads cached code
    try:
        exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
