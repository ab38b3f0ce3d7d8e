"""Format measurements as a Markdown table, with the hardware and software that gave them."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

PER_UPDATE = "ns"  # for one cell and one step


@dataclass(frozen=True)
class Row:
    """One measurement. It has no `ratio` if there is nothing to compare it with."""

    measure: str
    ours: str
    peer: str = ""
    ratio: float | None = None
    higher_is_better: bool = False

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else figure(self.ratio)
        return f"| {self.measure} | {self.ours} | {self.peer} | {ratio} |"


def figure(value: float) -> str:
    """Format a number with about three significant digits."""
    decimals = 2 if value < 10 else 1 if value < 100 else 0
    return f"{value:,.{decimals}f}"


def absolute(measure: str, ours: float, unit: str) -> Row:
    """Report a figure that has no peer."""
    return Row(measure, f"{figure(ours)} {unit}")


def multiple(measure: str, ours: float, peer: float, name: str, unit: str = PER_UPDATE) -> Row:
    """Report our figure as a multiple of the peer's, which `name` describes."""
    return Row(measure, f"{figure(ours)} {unit}", f"{figure(peer)} {unit}, {name}", ours / peer)


def speedup(measure: str, ours: float, peer: float, name: str, unit: str = PER_UPDATE) -> Row:
    """Report two times, with the peer's over ours as the ratio."""
    texts = f"{figure(ours)} {unit}", f"{figure(peer)} {unit}, {name}"
    return Row(measure, *texts, peer / ours, higher_is_better=True)


def against_fastest(title: str, times: Mapping[tuple[str, str], float], peer: str) -> Iterator[Row]:
    """Compare our forward run and gradient with a peer's fastest, and then with each other.

    `times` is in ms, by "forward" or "gradient" and then by "ours" or the peer's formulation.
    """
    for kind in ("forward", "gradient"):
        best = min((key for key in times if key[0] == kind and key[1] != "ours"), key=times.get)
        measure = f"{title}: {kind} speed-up over {peer}"
        yield speedup(measure, times[kind, "ours"], times[best], best[1], "ms")
    both, forward = times["gradient", "ours"], times["forward", "ours"]
    yield multiple(f"{title}: gradient over forward", both, forward, "forward", "ms")


HEADER = "| Measure | Ours | Peer | Ratio |\n|---|--:|---|--:|"


def cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def hardware() -> str:
    """Describe the processor, the system and any NVIDIA GPU."""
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
    """List the versions of Python and of the libraries that are timed."""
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
    """Return the notes that go under the table."""
    return (
        "\nTimes are the best of several, in float64. Those in ns are for one cell and one step, or"
        ' for one call.\nThe ratio of a "speed-up" is peer over ours; any other, ours over peer.\n'
        f"\nHardware: {hardware()}.\n\nSoftware: {versions()}."
    )


def markdown(rows: Iterable[Row]) -> str:
    """Return the whole table, with its notes."""
    return "\n".join([HEADER, *map(str, rows), footer(), ""])
