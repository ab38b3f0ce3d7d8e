"""The cores and the memory that this process may use, within its control groups on Linux."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMBERSHIP, HIERARCHY = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text()
    return ""


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of the process's groups and their ancestors, whose limits apply too."""
    for line in _text(MEMBERSHIP).splitlines():
        if line.count(":") < 2:
            continue
        _, controllers, path = line.split(":", 2)
        # Version 2 has one tree and names no controller. Version 1 has a tree for each.
        if not controllers or controller in controllers.split(","):
            root, group = HIERARCHY / (controllers and controller), PurePosixPath(path.lstrip("/"))
            yield from (root / folder for folder in (group, *group.parents))


def usable_cores() -> set[int]:
    """Return the numbers of the cores on which the process may run."""
    has_affinity = hasattr(os, "sched_getaffinity")
    return set(os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1))


def cpu_quota() -> float:
    """Return how many cores' worth of time the process is allowed, or infinity."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        words = [word for name in files for word in _text(group / name).split()]
        if len(words) == 2 and all(map(str.isdecimal, words)):  # no limit is "max" or -1
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def available_threads() -> int:
    """Return how many threads to use, within the cores, the quota and the environment's limits."""
    wishes = [os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")]
    limits = len(usable_cores()), cpu_quota(), *(int(n) for n in wishes if n.isdecimal())
    return max(1, math.ceil(min(limits)))


def available_memory() -> float:
    """Return how many bytes of memory the process may use."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError):  # Windows has no `sysconf`
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for group in _groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            limits += [int(word) for word in _text(group / name).split() if word.isdecimal()]
    return min(limits)
