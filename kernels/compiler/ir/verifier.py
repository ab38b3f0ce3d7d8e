"""The verifier checks the rules that every function's IR must follow.

A broken rule is a fault in the compiler, never in a kernel. The checks take time, so they run only
if `UNDERTOW_VERIFY` is set, as it is in the tests.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from .nodes import Access, Check, Function, Loop, Pop, Push, Statement
from .printer import print_function
from .values import Type, Value, walk, with_args

_ALWAYS_DEFINED = ("const", "extent", "geometry")


class InvalidIR(AssertionError):
    """A pass made IR that breaks a rule."""


def verified(function: Function, after: str, *, is_lowered: bool = False) -> Function:
    """Return a function, having verified it if `UNDERTOW_VERIFY` is set. `after` names the pass."""
    if os.environ.get("UNDERTOW_VERIFY"):
        try:
            verify(function, is_lowered=is_lowered)
        except InvalidIR as error:
            raise InvalidIR(f"after {after}, {error}, in:\n{print_function(function)}") from None
    return function


def verify(function: Function, *, is_lowered: bool = False) -> None:
    """Raise `InvalidIR` unless the function is well typed, and defines each leaf before its use.

    It also checks that each value's depth is right, and that pops undo pushes in reverse order.
    In a function that `is_lowered`, each access has one flat offset in place of its indices.
    """
    verifier = _Verifier(is_lowered)
    verifier.block(function.body, 0, {*function.items, function.linear, *function.scalars})
    _require(not verifier.pushes, "a value is pushed and never popped")


def _require(condition: bool, failure: str) -> None:
    if not condition:
        raise InvalidIR(failure)


def _require_type(type: Type, what: str, *values: Value) -> None:
    for value in values:
        _require(value.type is type, f"{what} is {value.type.name}, and not {type.name}")


class _Verifier:
    def __init__(self, is_lowered: bool) -> None:
        self._is_lowered = is_lowered
        self.pushes: list[Push] = []
        self._defined: set[Value] = set()

    def _use(self, values: Iterable[Value], visible: set[Value]) -> None:
        for value in walk(values, visible):
            if not value.args:
                _require(value.op in _ALWAYS_DEFINED, f"{value} is used where it is not defined")
                continue
            _require(value.depth == max(a.depth for a in value.args), f"{value} has a wrong depth")
            # Building an operation again promotes its operands, so a badly typed one differs.
            _require(with_args(value, value.args) is value, f"{value} is not in its normal form")

    def _define(self, leaf: Value, depth: int, visible: set[Value]) -> None:
        _require(not leaf.args and leaf not in self._defined, f"{leaf} is defined twice")
        _require(leaf.depth == depth, f"{leaf} has a wrong depth")
        self._defined.add(leaf)
        visible.add(leaf)

    def block(self, block: list[Statement], depth: int, visible: set[Value]) -> None:
        for statement in block:
            self._use(
                statement.header() if isinstance(statement, Loop) else statement.inputs(), visible
            )
            match statement:
                case Access():
                    self._access(statement, depth, visible)
                case Check():
                    _require_type(Type.BOOL, "the condition of a check", statement.failed)
                case Push():
                    self.pushes.append(statement)
                case Pop():
                    is_last = bool(self.pushes) and self.pushes.pop() is statement.push
                    _require(is_last, "a pop does not match the last push")
                    _require_type(statement.push.value.type, "a popped value", statement.value)
                    self._define(statement.value, depth, visible)
                case Loop():
                    self._loop(statement, depth, visible)

    def _access(self, access: Access, depth: int, visible: set[Value]) -> None:
        array = access.array
        ndim = 1 if self._is_lowered else array.ndim
        _require(len(access.index) == ndim, f"`{array.name}` has a wrong number of indices")
        _require_type(Type.INT, f"an index of `{array.name}`", *access.index)
        _require_type(Type.BOOL, "a guard", access.guard)
        _require_type(array.type, f"a cell of `{array.name}`", access.value)
        if not access.writes:
            self._define(access.value, depth, visible)

    def _loop(self, loop: Loop, depth: int, visible: set[Value]) -> None:
        _require_type(Type.INT, "a bound of a loop", loop.start, loop.stop, loop.step, loop.counter)
        _require_type(Type.BOOL, "a condition of a loop", loop.guard, loop.proceed)
        inside = set(visible)
        for leaf in (loop.counter, *(carry.current for carry in loop.carries)):
            self._define(leaf, depth + 1, inside)
        self.block(loop.body, depth + 1, inside)
        self._use(loop.results(), inside)
        for carry in loop.carries:
            _require_type(carry.current.type, "a carry", carry.initial, carry.next, carry.final)
            self._define(carry.final, depth, visible)
