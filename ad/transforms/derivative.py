"""The derivative kernels of a plan, for each pattern of active operands."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from undertow.kernels.extend import Function, Plan, Staging, verified

from .activity import Activity
from .adjoint import adjoint, staged_adjoint
from .tangent import with_tangents


class Derivative:
    """The adjoint and tangent kernels of a plan, for one set of active operands.

    Attributes
    ----------
    active : list of int
        The positions in the primal plan of the operands that are active after the launch.
    outputs : list of int
        Those of them that the launch writes.
    """

    def __init__(self, plan: Plan, activity: Activity) -> None:
        self._plan, self._activity = plan, activity
        self.active = [n for n, a in enumerate(plan.operands) if a.group in activity.groups]
        self.outputs = [n for n in self.active if n in plan.writes]

    @staticmethod
    def of(plan: Plan, active: tuple[bool, ...]) -> Derivative | None:
        """Return the cached derivative, given whether each operand is active before the launch.

        Return None if the launch writes to no operand that is active before it or after it.
        """
        if active not in plan.derived:
            flagged = zip(plan.operands, active, strict=True)
            groups = frozenset(
                array.group for array, flag in flagged if flag and array.type.is_float
            )
            activity = Activity(plan.function, groups)
            # Patterns that lead to the same active groups share their kernels.
            new = Derivative(plan, activity)
            shared = plan.derived.setdefault(frozenset(activity.groups), new)
            plan.derived[active] = shared if shared.outputs else None
        derivative: Derivative | None = plan.derived[active]
        return derivative

    @cached_property
    def adjoint(self) -> DerivedPlan:
        """The plan of the reverse-mode kernel."""
        function = verified(adjoint(self._plan.function, self._activity), "adjoint")
        if staging := self._plan.executable.staging:
            staging = staging.derived(function, staged_adjoint(staging, self._activity))
        plan = DerivedPlan(function, self._plan, staging)
        plan.name = f"adjoint of {self._plan.name}"
        return plan

    @cached_property
    def tangent(self) -> DerivedPlan:
        """The plan of the forward-mode kernel, which also does the work of the primal.

        Its tangents are ordinary arrays, so it can be differentiated like any other kernel.
        """
        function = with_tangents(
            self._plan.function, self._activity, len(self._plan.geometry.layouts)
        )
        plan = DerivedPlan(verified(function, "with_tangents"), self._plan, has_tangents=True)
        plan.name = f"tangent of {self._plan.name}"
        return plan


class DerivedPlan(Plan):
    """The plan of an adjoint or tangent kernel, with its operands related to the primal's.

    Primal operands are given by position, and those that share memory are listed as one group.

    Attributes
    ----------
    origins : list of (int, bool)
        For each operand, the primal operand that it stands for, and whether it is its shadow.
    needs : list of (list of int, bool)
        The groups whose contents this kernel reads, and whether it also writes to each.
    scratch : list of list of int
        The groups in which it reads only what it has stored itself, so that any memory will do.
    """

    def __init__(
        self,
        function: Function,
        primal: Plan,
        staging: Staging | None = None,
        *,
        has_tangents: bool = False,
    ) -> None:
        layouts = primal.geometry.layouts
        geometry = replace(primal.geometry, layouts=layouts * (1 + has_tangents))
        super().__init__(function, geometry, primal.backend, staging)
        place = {array.slot: n for n, array in enumerate(primal.operands)}
        self.origins = [
            (place[array.slot % len(layouts)], array.is_shadow or array.slot >= len(layouts))
            for array in self.operands
        ]
        groups: dict[int, list[int]] = {}
        for n, array in enumerate(self.operands):
            if not array.is_shadow:
                groups.setdefault(array.group, []).append(n)
        written = function.written_memory()
        self.needs: list[tuple[list[int], bool]] = []
        self.scratch: list[list[int]] = []
        for group, members in groups.items():
            origins = [self.origins[n][0] for n in members]
            if any(self.footprints[n].reads for n in members):
                self.needs.append((origins, (group, False) in written))
            else:
                self.scratch.append(origins)
