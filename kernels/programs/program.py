"""`program`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any

from .. import structs
from ..architectures import CPU
from ..array import Array
from ..errors import ArgumentError
from ..patterns import is_array
from ..recorder import current_recorder
from .capture import Capture
from .recording import Recording
from .signature import Signature, is_number, on_common_buffers, says_where_to_launch
from .surroundings import Surroundings
from .variables import Variable

_MOST_RECORDINGS = 32
_RECORDINGS_BEFORE_A_WARNING = 50


def program(fn: Callable[..., Any]) -> Program:
    """Record the launches that `fn` makes, and replay them from compiled code on later calls.

    `fn` may only launch and call rules. Numbers reach it as 0-d `Array`s, and it cannot read
    them, or any other array, on the host. It is recorded again for arguments of another structure
    or overlap, and when a variable that it reads from outside has changed.
    """
    if not callable(fn):
        raise ArgumentError(f"`program` takes a function, not {fn!r}")
    return Program(fn)


class Program:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._recordings: tuple[Recording, ...] = ()
        self._shortcuts: tuple[Callable[..., Any], ...] = ()
        self._calls_without_a_replay = 0

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if type(current_recorder()) is Capture:
            args, keywords = structs.mapped(_as_array, (args, keywords), says_where_to_launch)
            return self._function(*args, **keywords)
        for shortcut in self._shortcuts:
            if replay := shortcut(args, keywords):
                self._calls_without_a_replay = 0
                return replay.submit()
        for recording in self._recordings:
            if (found := recording.signature.match(args, keywords)) is None:
                continue
            arrays = recording.fitted(found[0])
            if arrays is not None and recording.surroundings.are_unchanged():
                self._calls_without_a_replay = 0
                if recording.shortcut and recording.shortcut not in self._shortcuts:
                    self._shortcuts = (recording.shortcut, *self._shortcuts)
                return recording.replay(arrays, recording.signature.pack(*found[1]))
        return self._record((args, keywords))

    def _record(self, args: Any) -> Any:
        try:
            signature = Signature(args)
        except RecursionError:
            raise ArgumentError("an argument of this program contains itself") from None
        if (found := signature.match(*args)) is None:
            raise ArgumentError("an integer argument does not fit in 64 bits; pass it as a float")
        arrays, roots = on_common_buffers(found[0]), [self._function, *signature.constants]
        current = [r for r in self._recordings if r.surroundings.are_unchanged()]
        outdated = [r.surroundings for r in self._recordings if r not in current]
        before, capture = Surroundings(roots), Capture(arrays)
        result, template = capture.run(self._function, args)
        # A replay would not make the function's own changes, so then it has to run again.
        changed = [v for v in before.changes() if not capture.has_launched_on(v)]
        if not changed:
            after = Surroundings(roots, capture.passed_whole, capture.has_launched_on)
            current.insert(0, Recording(signature, after, capture, arrays, template))
        self._recordings, self._shortcuts = tuple(current[:_MOST_RECORDINGS]), ()
        self._warn_if_never_replayed([*changed, *(v for s in outdated for v in s.changes())])
        return result

    def _warn_if_never_replayed(self, changes: list[Variable]) -> None:
        self._calls_without_a_replay += 1
        if self._calls_without_a_replay == _RECORDINGS_BEFORE_A_WARNING:
            why = f"{changes[0].label} keeps changing" if changes else "its arguments differ"
            warnings.warn(
                f"this program is recorded anew at every call, which is slow: {why}; change it "
                "outside the program, and pass it in as an array or a number",
                stacklevel=4,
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
    return Array.borrow(leaf) if is_array(leaf) and not isinstance(leaf, Array) else leaf
