"""Activity analysis and forward mode for a batch of operations."""

from __future__ import annotations

from functools import cached_property

from undertow.kernels.extend import Batch, Exchange, Operation, Plan, Slot

from .derivative import Derivative
from .reversal import Reversal


class BatchDerivative:
    """The derivatives of a batch, given which of its outer slots are active at its start.

    An exchange counts as active, because another rank may send active values.

    Attributes
    ----------
    kernels : list of Derivative or None
        The derivative of each operation that is a launch and writes something active.
    activated : list of int
        The positions of the outer slots that become active.
    outputs : list of int
        The positions of those that it writes and that are active at its end.
    """

    def __init__(self, batch: Batch, active: tuple[bool, ...]) -> None:
        self._batch = batch
        self.kernels: list[Derivative | None] = []
        live = {slot for slot, is_active in zip(batch.outer, active, strict=True) if is_active}
        for plan, slots, *_ in batch.operations:
            flags = tuple([slot in live for slot in slots])
            kernel = Derivative.of(plan, flags) if any(flags) and isinstance(plan, Plan) else None
            self.kernels.append(kernel)
            live.update(slots[n] for n in (kernel.outputs if kernel else ()))
            live.update(slots if isinstance(plan, Exchange) and plan.is_float else ())
        self.activated = [n for n, slot in enumerate(batch.outer) if slot in live and not active[n]]
        self.outputs = [n for n in batch.writes if batch.outer[n] in live]

    @staticmethod
    def of(batch: Batch, active: tuple[bool, ...] | None) -> BatchDerivative | None:
        """Return the cached derivative, or None if the batch needs none."""
        if active is None:
            return None
        if active not in batch.derived:
            new = BatchDerivative(batch, active)
            batch.derived[active] = new if new.outputs or batch.ranks else None
        derivative: BatchDerivative | None = batch.derived[active]
        return derivative

    @cached_property
    def reversal(self) -> Reversal:
        """The batches that save the residuals and run the adjoints."""
        return Reversal(self._batch, self.kernels)

    @cached_property
    def tangent(self) -> tuple[Batch, list[int]]:
        """A batch that also computes tangents, and the outer slots whose shadows it takes too."""
        shadows: dict[Slot, Slot] = {}
        operations: list[Operation] = []

        def place(slot: Slot, is_shadow: bool) -> Slot:
            return shadows.setdefault(slot, slot.like()) if is_shadow else slot

        for operation, kernel in zip(self._batch.operations, self.kernels, strict=True):
            plan, slots, offsets, *_ = operation
            if kernel:
                origins = kernel.tangent.origins
                operation = operation._replace(
                    plan=kernel.tangent,
                    slots=tuple([place(slots[n], is_shadow) for n, is_shadow in origins]),
                    offsets=tuple([offsets[n] for n, _ in origins]),
                )
            operations.append(operation)
            if isinstance(plan, Exchange) and plan.is_float:  # it is linear
                operations.append(operation._replace(slots=(place(slots[0], True),)))
        outer = self._batch.outer
        used = [n for n, slot in enumerate(outer) if slot in shadows]
        return Batch(operations, [*outer, *(shadows[outer[n]] for n in used)]), used
