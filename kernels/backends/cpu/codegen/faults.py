"""Run-time checks. A kernel carries on past one that fails, and returns a code for the first."""

from __future__ import annotations

from undertow.kernels.backends.common.checks import NO_FAULT, USES
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar, Check
from undertow.kernels.compiler.ir.values import Value, apply, select

from .evaluation import Evaluator, variable
from .llvm.builder import Operand, literal
from .llvm.operations import pick

OUT_OF_MEMORY = -1  # in place of the code of a check


class Faults:
    """The variable that holds the least code of any failed check, and the code that updates it.

    `sources` lists the statements that can fail, and `marks` holds the address of the race marks of
    each array that is checked for races.
    """

    def __init__(self, evaluate: Evaluator, linear: Value) -> None:
        self._evaluate, self._builder, self._linear = evaluate, evaluate.builder, linear
        self.sources: list[Check | Access] = []
        self.marks: dict[ArrayVar, Operand] = {}
        self._least = self._builder.allocate("i64")
        self._builder.store(self._least, literal(NO_FAULT))

    def least(self) -> Operand:
        """Return the code of the first fault so far, or `NO_FAULT`."""
        return self._builder.load(self._least, "i64")

    def check(self, failed: Value, source: Check | Access) -> None:
        """Record a fault for the first work item of the group for which `failed` is true."""
        b, lanes = self._builder, self._evaluate(failed)
        with b.when(self._reduce("or", lanes), rarely=True):
            code = self._linear * len(self.sources) + self.sources.index(source)
            first = self._reduce("smin", self._evaluate(select(failed, code, NO_FAULT)))
            b.store(self._least, pick(b, "min", self.least(), first))

    def _reduce(self, operation: str, lanes: Operand) -> Operand:
        if lanes.width == 1:
            return lanes
        function = f"llvm.vector.reduce.{operation}.{lanes.suffix}"
        return self._builder.call(lanes.element, 1, function, lanes)

    def check_for_race(self, access: Access) -> None:
        """Mark the cell that one work item touches, and record a fault if that shows a race.

        A mark is 0 for an untouched cell, `4 * (item + 1) + use` if one item has touched it, and
        `-use` if several have.
        """
        b, evaluate, use, mark = self._builder, self._evaluate, USES[access.kind], variable()
        address = b.offset(self.marks[access.array], "i64", evaluate(access.index[0]))
        with b.when(evaluate(access.guard)):
            evaluate.bind(mark, b.load(address, "i64"))
            item, is_new, marked_use = self._linear + 1, mark.equals(0), mark & 3
            is_own = is_new | apply("rshift", mark, 2).equals(item)
            own_use = select(is_new | marked_use.equals(use), use, USES["store"])
            b.store(address, evaluate(select(is_own, 4 * item + own_use, -use)))
            conflicts = select(mark > 0, marked_use, -mark).differs(use) | (access.kind == "store")
            self.check(~is_own & conflicts, access)
