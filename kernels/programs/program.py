"""The `program` decorator, which chooses at each call to replay, to record or to run plainly."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

from undertow.kernels.arrays.architectures import CPU, borrow
from undertow.kernels.arrays.array import Array
from undertow.kernels.core import structs
from undertow.kernels.core.errors import ArgumentError, warn
from undertow.kernels.runtime.patterns import is_array
from undertow.kernels.runtime.recorder import current_recorder

from .capture import Capture, call_forbidding_rebinding
from .guards import Guards
from .reachable import Reachable
from .recording import Recording
from .signature import Signature, is_number, is_static, merge_borrowed_buffers

_MAX_RECORDINGS = 32
# After this many calls in a row without a replay, a program runs as plain Python. It then tries to
# record again at the same interval.
_MAX_MISSES = 50
_WARM_UP_CALLS = 3  # the first calls may change a variable once, as a forward Euler start does


def program(fn: Callable[..., Any]) -> Program:
    """Record the launches of a function, and replay them from compiled code on later calls.

    This removes the cost of Python between launches, which dominates on small grids. A program is
    differentiable. Make it once, outside the time loop.

    Parameters
    ----------
    fn : callable
        A function that launches kernels and calls rules. Numbers reach it as 0-d arrays, and it
        cannot read them, or any other `Array`, on the host.

    Returns
    -------
    callable
        A function with the same effect. It is recorded again for arguments of another structure,
        shape or overlap, and when a variable that `fn` can reach has changed.

    Warns
    -----
    UserWarning
        Once, if `fn` can reach something whose changes cannot be seen, such as an iterator or a
        random generator. It then runs as plain Python.

    Examples
    --------
    >>> from undertow.kernels import CPU, program
    >>> @program
    ... def decay(c, rate):
    ...     c *= 1 - rate
    >>> c = CPU().array([8.0, 16.0])
    >>> for _ in range(3):
    ...     decay(c, 0.5)
    >>> c.to_numpy()
    array([1., 2.])
    """
    if not callable(fn):
        raise ArgumentError(f"`program` takes a function, not {fn!r}")
    return Program(fn)


def steady_program(fn: Callable[..., Any]) -> Program:
    """Return a program whose variables Undertow's own code never starts to change during a run.

    A model's step is one. Its guards are tested again only after a user's code has run.
    """
    return Program(fn, is_steady=True)


class Program:
    """A function together with its recordings, the most recent first."""

    def __init__(self, function: Callable[..., Any], *, is_steady: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._is_steady = function, is_steady
        self._recordings: tuple[Recording, ...] = ()
        self._fast_paths: tuple[Callable[..., Any], ...] = ()
        self._misses = 0
        self._has_warned = False

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """Replay a recording that fits these arguments, or else record or run the function."""
        if type(current_recorder()) is Capture:
            return self._run_plainly((args, keywords))
        for fast_path in self._fast_paths:
            if replay := fast_path(args, keywords):
                self._misses = 0
                return replay.submit()
        for recording in self._recordings:
            if (found := recording.signature.match(args, keywords)) is None:
                continue
            arrays = recording.match_memory(found[0])
            if arrays is not None and recording.guards.are_unchanged():
                self._misses = 0
                if recording.fast_path and recording.fast_path not in self._fast_paths:
                    self._fast_paths = (recording.fast_path, *self._fast_paths)
                return recording.replay(arrays, recording.signature.pack(*found[1]))
        misses = self._misses = self._misses + 1
        if misses > _MAX_MISSES and misses % _MAX_MISSES:
            return self._run_plainly((args, keywords))
        return self._record((args, keywords))

    def _run_plainly(self, args: Any) -> Any:
        """Run the function as plain Python, with numbers as arrays just as when it is recorded."""
        seen = structs.mapped(_as_array, args, is_static)
        return call_forbidding_rebinding(self._function, seen)

    def _record(self, args: Any) -> Any:
        try:
            signature = Signature(args)
        except RecursionError:
            raise ArgumentError("an argument of this program contains itself") from None
        if (found := signature.match(*args)) is None:
            raise ArgumentError("an integer argument does not fit in 64 bits; pass it as a float")
        roots = [(self._function, self._name)]
        roots += [(constant, "an argument") for constant in signature.constants]
        if (reached := Reachable(roots)).unsafe:
            self._fall_back_to_python(f"{reached.unsafe}, whose changes cannot be seen")
            return self._run_plainly(args)

        current = [r for r in self._recordings if r.guards.are_unchanged()]
        outdated = [v for r in self._recordings if r not in current for v in r.guards.changes()]
        arrays = merge_borrowed_buffers(found[0])
        guards = Guards(reached.variables.values())
        capture = Capture(arrays, (value for value, _ in reached.objects.values()))
        result, template = capture.run(self._function, args)
        # A replay would not make the function's own changes, so then it has to run again.
        changed = next(guards.changes(), None)
        if not changed and any(holder in capture.passed_whole for holder in reached.objects):
            reached = Reachable(roots, capture.passed_whole)
        if cause := reached.unsafe or capture.why_unrepeatable(reached.objects):
            self._fall_back_to_python(cause)
        elif not changed:
            is_steady = self._is_steady and not capture.calls_rules
            guards = Guards(reached.variables.values(), is_steady=is_steady)
            current.insert(0, Recording(signature, guards, capture, arrays, template))
        self._recordings, self._fast_paths = tuple(current[:_MAX_RECORDINGS]), ()

        if changed and self._misses > _WARM_UP_CALLS:
            self._fall_back_to_python(f"it changes `{changed.label}` itself")
        elif self._misses == _MAX_MISSES:
            self._fall_back_to_python(
                f"`{outdated[0].label}` keeps changing" if outdated else "its arguments differ"
            )
        return result

    @property
    def _name(self) -> str:
        return str(getattr(self._function, "__name__", type(self._function).__name__))

    def _fall_back_to_python(self, cause: str) -> None:
        self._misses = max(self._misses, _MAX_MISSES)
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"the program `{self._name}` runs as plain Python, which is right but slow: "
                f"{cause}. Do that work outside the program, and pass in the result as an array or "
                "a number"
            )

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        function = self._function
        name = getattr(function, "__qualname__", "")
        is_decorated = getattr(function, "__globals__", {}).get(name) is self
        return name if is_decorated else (Program, (function,))


def _as_array(leaf: Any) -> Any:
    if is_number(leaf):
        return Array.scalar(CPU(), leaf)
    return borrow(leaf) if is_array(leaf) and not isinstance(leaf, Array) else leaf
