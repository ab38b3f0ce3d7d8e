"""Timing on a machine that may be busy: calls take turns, and each keeps its best time."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import ProcessPoolExecutor
from math import inf
from multiprocessing import get_context
from time import perf_counter, sleep
from typing import Any, TypeVar

Key = TypeVar("Key", bound=Hashable)

SETTLE = 0.05  # seconds for the idle threads of the last call to stop spinning
MIN_DURATION = 0.15  # seconds for which a short call is repeated, so that it is also timed warm


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return the seconds that a call takes, and its result."""
    start = perf_counter()
    result = call()
    return perf_counter() - start, result


def best_times(calls: Mapping[Key, Callable[[], Any]], rounds: int = 5) -> dict[Key, float]:
    """The shortest time of each call, in seconds. With a cold start, the first round is lost."""
    best = dict.fromkeys(calls, inf)
    for _ in range(rounds):
        for key, call in calls.items():
            sleep(SETTLE)
            end = perf_counter() + MIN_DURATION
            while perf_counter() < end:
                best[key] = min(best[key], timed(call)[0])
    return best


def in_new_processes(function: Callable[..., Any], *calls: tuple[Any, ...]) -> list[Any]:
    """Call `function` with each tuple of arguments, all at once, each in a fresh interpreter."""
    with ProcessPoolExecutor(len(calls), get_context("spawn"), max_tasks_per_child=1) as pool:
        futures = [pool.submit(function, *arguments) for arguments in calls]
        return [future.result() for future in futures]
