"""Measure the gain from two cores, used by one simulation's threads or by two simulations."""

from collections.abc import Iterator
from multiprocessing import get_context
from threading import Barrier

from undertow.kernels import CPU

from .harness.report import Row, multiple, speedup
from .harness.timing import best_times, in_new_processes, timed
from .problems.case import Case

MODES = ("forward", "gradient")
MEMBER = Case("shallow_water", (256, 256), 400)


def threads() -> Iterator[Row]:
    """Time one simulation on two threads against one thread."""
    case = Case("shallow_water", (1024, 1024), 20)
    for mode in MODES:
        seconds = best_times({n: getattr(case.undertow(CPU(n)), mode) for n in (1, 2)}, rounds=10)
        one, two = map(case.nanoseconds, seconds.values())
        measure = f"Two threads at {case.size}: {mode} speed-up"
        yield speedup(measure, two, one, "one thread")


def member(mode: str, leads: bool, barrier: Barrier) -> tuple[list[float], list[float]]:
    """Return the times of runs by the leader alone, and of runs by every member at once."""
    run = getattr(MEMBER.undertow(), mode)
    run()
    alone, together = [], []
    for _ in range(4):
        barrier.wait()
        if leads:
            alone.append(timed(run)[0])
        barrier.wait()
        together.append(timed(run)[0])
    return alone, together


def ensemble() -> Iterator[Row]:
    """Time two simulations in separate processes against one alone."""
    with get_context("spawn").Manager() as manager:
        barrier = manager.Barrier(2, timeout=120)  # so that one member's failure ends the other
        for mode in MODES:
            members = (mode, True, barrier), (mode, False, barrier)
            (alone, first), (_, second) = in_new_processes(member, *members)
            both = min(map(max, first, second))  # a round lasts as long as its slower member
            ours, peer = map(MEMBER.nanoseconds, (both, min(alone)))
            measure = f"Two simulations at once at {MEMBER.size}: {mode} time"
            yield multiple(measure, ours, peer, "one alone")
