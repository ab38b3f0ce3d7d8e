"""Run-time checks. A kernel carries on past one that fails, and returns a code for the first."""

from __future__ import annotations

from undertow.kernels.backends.common.checks import NO_FAULT, fault_sources
from undertow.kernels.backends.common.lowering import Lowering
from undertow.kernels.compiler.ir.nodes import Access, Check
from undertow.kernels.compiler.ir.values import Type

from .sweeps import Sweep, Sweeps

OUT_OF_MEMORY = -1


class Faults:
    def __init__(self, lowering: Lowering, sweeps: Sweeps) -> None:
        self.sources = fault_sources(lowering)
        self._sweeps, self._may_wait = sweeps, lowering.is_flat

    def noted(self, condition: str, source: Check | Access, column: str) -> str:
        """The line that notes a fault of the item in this column."""
        code = self._code(column, self.sources.index(source))
        return f"fault = pick_min(fault, select({condition}, {code}, {NO_FAULT}))"

    def _code(self, column: str, place: object) -> str:
        return f"({self._sweeps.linear(column)}) * {len(self.sources)} + {place}"

    def check(self, check: Check) -> None:
        sweeps = self._sweeps
        failed, sweep = sweeps.use(check.failed), sweeps.current
        if sweeps.lanes.share(check.failed):
            sweep.before.append(self.noted(failed, check, "first"))
        elif self._may_wait:
            sweep.checks[self.sources.index(check)] = failed
        else:
            sweep.cell.append(self.noted(failed, check, sweeps.column))

    def finish(self, sweep: Sweep) -> None:
        """The loop finds only whether any failed: a running minimum would leave it scalar."""
        if not sweep.checks:
            return
        column = self._sweeps.column
        outcome = self._sweeps.rows.new_cell(Type.INT, column)
        sweep.before.append("any_failed = False")
        sweep.cell += [
            "place = int64(-1)",
            *(f"place = select({c}, int64({n}), place)" for n, c in reversed(sweep.checks.items())),
            f"{outcome} = place",
            "any_failed |= place >= 0",
        ]
        sweep.after += [
            f"for {column} in range(first, stop if any_failed else first):",
            f"    if {outcome} >= 0: fault = pick_min(fault, {self._code(column, outcome)})",
        ]
