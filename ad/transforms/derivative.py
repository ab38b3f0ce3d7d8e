"""The derivative kernels of a plan, for each pattern of active operands."""

from __future__ import annotations

from functools import cached_property

from undertow.kernels.extend import Function, Plan, Staging

from .activity import Activity
from .adjoint import adjoint, staged_adjoint
from .tangent import with_tangents


class Derivative:
    """Operands are counted as in the primal plan."""

    def __init__(self, plan: Plan, activity: Activity) -> None:
        self._plan, self._activity = plan, activity
        # The operands that are active once the launch is done, and those of them that it writes.
        self.active = [n for n, a in enumerate(plan.operands) if a.group in activity.groups]
        self.outputs = [n for n in self.active if n in plan.writes]

    @staticmethod
    def of(plan: Plan, active: tuple[bool, ...]) -> Derivative | None:
        """None if the launch writes nothing that is active, before it or after."""
        if active not in plan.derived:
            flagged = zip(plan.operands, active, strict=True)
            groups = frozenset(
                array.group for array, flag in flagged if flag and array.type.is_float
            )
            activity = Activity(plan.function, groups)
            # Patterns that end up the same share their kernels.
            new = Derivative(plan, activity)
            shared = plan.derived.setdefault(frozenset(activity.groups), new)
            plan.derived[active] = shared if shared.outputs else None
        derivative: Derivative | None = plan.derived[active]
        return derivative

    @cached_property
    def adjoint(self) -> DerivedPlan:
        function = adjoint(self._plan.function, self._activity)
        if staging := self._plan.executable.staging:
            staging = staging.derived(function, staged_adjoint(staging, self._activity))
        return DerivedPlan(function, self._plan, staging)

    @cached_property
    def tangent(self) -> DerivedPlan:
        return DerivedPlan(with_tangents(self._plan.function, self._activity), self._plan)


class DerivedPlan(Plan):
    def __init__(self, function: Function, primal: Plan, staging: Staging | None = None) -> None:
        super().__init__(function, primal.geometry, primal.backend, staging)
        place = {array.slot: n for n, array in enumerate(primal.operands)}
        # For each operand: the primal operand that it is, or is the shadow of.
        self.origins = [(place[array.slot], array.is_shadow) for array in self.operands]
        groups: dict[int, list[int]] = {}
        for n, array in enumerate(self.operands):
            if not array.is_shadow:
                groups.setdefault(array.group, []).append(n)
        written = function.written_memory()
        # Primal operands go in overlapping groups. It `needs` the contents of some, and may write
        # to those too. Of others it reads only what it has stored, so any `scratch` will do.
        self.needs: list[tuple[list[int], bool]] = []
        self.scratch: list[list[int]] = []
        for group, members in groups.items():
            origins = [self.origins[n][0] for n in members]
            if any(self.footprints[n].reads for n in members):
                self.needs.append((origins, (group, False) in written))
            else:
                self.scratch.append(origins)
