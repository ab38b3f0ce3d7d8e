"""Time the three stencil problems against JAX and Warp."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean
from typing import Any

import numpy as np

from .harness.report import Row, multiple, speedup
from .harness.timing import best_times, timed
from .problems.case import Case, Runs

TOLERANCE = 1e-10  # of the largest value; the sides differ only by rounding
WARP_UPDATES = 4_000_000  # Warp is serial and keeps every step, so it takes fewer of them

SHALLOW_WATER = [
    Case("shallow_water", (64, 64), 200),
    Case("shallow_water", (128, 128), 200),
    Case("shallow_water", (256, 256), 100),
    Case("shallow_water", (512, 512), 50),
    Case("shallow_water", (1024, 1024), 20),
]
ADVECTION = Case("advection", (32, 64, 64), 10)
COLUMNS = Case("columns", (32, 128, 128), 10)


def shallow_water() -> Iterator[Row]:
    """Compare shallow water at each size."""
    for case in SHALLOW_WATER:
        yield from compare("Shallow water", case, steps_a_program=50 if case.cells < 10**4 else 1)


def advection() -> Iterator[Row]:
    """Compare WENO5 advection."""
    return compare("WENO5", ADVECTION)


def columns() -> Iterator[Row]:
    """Compare the tridiagonal column solves."""
    return compare("Columns", COLUMNS)


def check(name: str, ours: tuple[float, Sequence[Any]], peer: tuple[float, Sequence[Any]]) -> None:
    """Raise unless the value and every gradient agree."""
    for a, b in zip((ours[0], *ours[1]), (peer[0], *peer[1]), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        error = np.abs(a - b).max() / np.abs(b).max()
        if not error <= TOLERANCE:
            raise RuntimeError(f"{name} differs from Undertow by {error:.1e} of its largest value")


def compare(title: str, case: Case, **options: Any) -> Iterator[Row]:
    """Time one case on every side. With `options` for its programs, also time a plain loop."""
    formulations = case.side("jax").FORMULATIONS
    jax = {name: case.jax(formulation) for name, formulation in formulations.items()}
    short = replace(case, steps=min(case.steps, max(2, WARP_UPDATES // case.cells)))
    sides: dict[str, Runs] = {"ours": case.undertow(**options), **jax, "Warp": short.warp()}
    sides |= {"plain": case.undertow(steps_a_program=0)} if options else {}

    first = {name: timed(runs.gradient)[0] for name, runs in sides.items()}
    # Check second calls, which would show any state that a side keeps from its first.
    results = {name: runs.gradient() for name, runs in sides.items()}
    for name, runs in sides.items():
        expected = short.undertow().gradient() if name == "Warp" else results["ours"]
        check(name, expected, results[name])
        check(name, (expected[0], ()), (runs.forward(), ()))

    forward_seconds = best_times({name: runs.forward for name, runs in sides.items()})
    seconds = best_times({name: runs.gradient for name, runs in sides.items()}, rounds=8)
    forward, gradient = (
        {name: (short if name == "Warp" else case).nanoseconds(times[name]) for name in sides}
        for times in (forward_seconds, seconds)
    )

    title = f"{title} {case.size}"
    modes = {"forward": forward, "gradient": gradient}
    for mode, times in modes.items():
        best = min(jax, key=times.__getitem__)
        measure = f"{title}: {mode} speed-up over JAX"
        yield speedup(measure, times["ours"], times[best], best)
        if options:
            measure = f"{title}, plain loop: {mode} speed-up"
            yield speedup(measure, times["plain"], times[best], "JAX")
    for mode, times in modes.items():
        measure = f"{title}: {mode} speed-up over Warp"
        yield speedup(measure, times["ours"], times["Warp"], f"{short.steps} steps")
    measure = f"{title}: gradient over forward"
    yield multiple(measure, gradient["ours"], forward["ours"], "forward")
    ours, peer = (first[name] - seconds[name] for name in ("ours", best))
    yield multiple(f"{title}: time to compile the gradient", ours, peer, "JAX", "s")


def geometric_means(rows: Sequence[Row]) -> Iterator[Row]:
    """Yield the mean speed-ups over JAX, each only if all its cases have run."""
    for title, prefix, kind, count in (
        ("Shallow water", "Shallow water", "gradient speed-up over JAX", len(SHALLOW_WATER)),
        ("Shallow water", "Shallow water", "plain loop: gradient speed-up", len(SHALLOW_WATER)),
        ("All problems", "", "forward speed-up over JAX", len(SHALLOW_WATER) + 2),
    ):
        ratios = [r.ratio for r in rows if r.measure.startswith(prefix) and kind in r.measure]
        if len(ratios) == count:
            measure = f"{title}, geometric mean: {kind}"
            yield Row(measure, "", "", geometric_mean(ratios), higher_is_better=True)
