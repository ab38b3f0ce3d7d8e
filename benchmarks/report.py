"""Measurements, their targets, and the Markdown that shows them."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

PER_UPDATE = "ns"  # for one cell and one step


@dataclass(frozen=True)
class Target:
    bound: float
    is_floor: bool

    def __str__(self) -> str:
        return f"{'≥' if self.is_floor else '≤'} {self.bound:g}"

    def margin(self, ratio: float) -> float:
        """At least 1 where the target is met."""
        return ratio / self.bound if self.is_floor else self.bound / ratio


def at_least(bound: float) -> Target:
    return Target(bound, is_floor=True)


def at_most(bound: float) -> Target:
    return Target(bound, is_floor=False)


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str
    peer: str
    ratio: float
    target: Target | None = None

    @property
    def met(self) -> bool:
        return self.target is not None and self.target.margin(self.ratio) >= 1

    def __str__(self) -> str:
        verdict = (str(self.target), "yes" if self.met else "**no**") if self.target else ("", "")
        return (
            f"| {' | '.join((self.measure, self.ours, self.peer, figure(self.ratio), *verdict))} |"
        )


def figure(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def speedup(
    measure: str, ours: float, peer: float, name: str, target: Target | None, unit: str = PER_UPDATE
) -> Row:
    """For two times: how many times faster ours is than the peer's, which `name` describes."""
    return Row(
        measure, f"{figure(ours)} {unit}", f"{figure(peer)} {unit}, {name}", peer / ours, target
    )


def multiple(
    measure: str, ours: float, peer: float, name: str, target: Target | None, unit: str = PER_UPDATE
) -> Row:
    """Our figure as a multiple of the peer's."""
    return Row(
        measure, f"{figure(ours)} {unit}", f"{figure(peer)} {unit}, {name}", ours / peer, target
    )


HEADER = "| Measure | Ours | Peer | Ratio | Target | Met |\n|---|--:|---|--:|--:|---|"


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    name = model[1] if model else platform.processor()
    parts = [name, f"{cores()} cores", f"{platform.system()} {platform.machine()}"]
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
        card = subprocess.run(query, capture_output=True, text=True)
        parts += [] if card.returncode else [card.stdout.strip()]
    return ", ".join(parts)


def versions() -> str:
    installed = {package.name.lower(): package.version for package in distributions()}
    names = (
        "undertow",
        "numpy",
        "numba",
        "jax",
        "warp-lang",
        "dinosaur",
        "cupy-cuda12x",
        "cupy-cuda13x",
    )
    libraries = [f"{name} {installed[name]}" for name in names if name in installed]
    return ", ".join([f"Python {platform.python_version()}", *libraries])


def footer() -> str:
    return (
        "\nTimes are the best of several, in float64. Those in ns are for one cell and one step, or"
        ' for one call.\nThe ratio of a "speed-up" is peer over ours; any other, ours over peer.\n'
        f"\nHardware: {hardware()}.\n\nSoftware: {versions()}."
    )


def markdown(rows: Iterable[Row]) -> str:
    return "\n".join([HEADER, *map(str, rows), footer(), ""])
