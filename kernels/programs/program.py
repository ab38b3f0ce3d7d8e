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
from .capture import Capture, ProgramError
from .recording import Recording
from .signature import Signature, is_number, on_common_buffers, says_where_to_launch
from .surroundings import Surroundings, Variable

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
        self._warn_if_never_replayed()
        signature = Signature(args)
        if (found := signature.match(*args)) is None:
            raise ArgumentError("an integer argument does not fit in 64 bits; pass it as a float")
        arrays = found[0]
        arrays, roots = on_common_buffers(arrays), [self._function, *signature.constants]
        before, capture = Surroundings(roots), Capture(arrays)
        result, template = capture.run(self._function, args)
        after = Surroundings(roots, ignore=_harmless(before.changes()))
        current = [r for r in self._recordings if r.surroundings.are_unchanged()]
        new = Recording(signature, after, capture, arrays, template)
        self._recordings, self._shortcuts = (new, *current[: _MOST_RECORDINGS - 1]), ()
        return result

    def _warn_if_never_replayed(self) -> None:
        self._calls_without_a_replay += 1
        if self._calls_without_a_replay == _RECORDINGS_BEFORE_A_WARNING:
            changes = self._recordings[0].surroundings.changes() if self._recordings else []
            why = f"{changes[0][0].label} keeps changing" if changes else "its arguments differ"
            warnings.warn(
                f"this program is recorded anew at every call, which is slow: {why}; pass what "
                "varies as an array or a number",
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


def _harmless(changes: list[tuple[Variable, Any]]) -> list[Variable]:
    """A program may count its recordings or fill a cache, but not swap arrays or keep a clock."""
    for variable, old in changes:
        if isinstance(old, float) or any(map(is_array, structs.leaves(old))):
            raise ProgramError(
                f"this program changes {variable.label}, which a replay would not do; swap arrays "
                "and advance clocks outside it, and pass them in"
            )
    return [variable for variable, _ in changes]
