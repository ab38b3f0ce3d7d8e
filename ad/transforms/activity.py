"""Activity analysis: which values and arrays in a kernel depend on the differentiated inputs."""

from __future__ import annotations

from undertow.kernels.extend import Function, Loop, Value, nested

from .partials import PIECEWISE_CONSTANT


class Activity:
    """The active values and array groups of a kernel.

    A group is a set of arrays that share memory. Activity starts from the `groups` that are active
    at the launch, and spreads through loads, operations, loops and stores to a fixed point.
    """

    def __init__(self, function: Function, groups: frozenset[int]) -> None:
        self.values: set[Value] = set()
        self.groups = set(groups)
        operations = [
            value
            for value in function.values()
            if value.args and value.type.is_float and value.op not in PIECEWISE_CONSTANT
        ]
        accesses = [access for access in function.accesses() if access.array.type.is_float]
        carries = [c for s, _ in nested(function.body) if isinstance(s, Loop) for c in s.carries]
        size = None
        while size != (size := len(self.values) + len(self.groups)):
            self.values.update(
                a.value for a in accesses if not a.writes and a.array.group in self.groups
            )
            for carry in carries:
                if carry.initial in self.values or carry.next in self.values:
                    self.values |= {carry.current, carry.final}
            for value in operations:
                if not self.values.isdisjoint(value.args):
                    self.values.add(value)
            self.groups.update(
                a.array.group for a in accesses if a.writes and a.value in self.values
            )

    def __contains__(self, value: Value) -> bool:
        return value in self.values
