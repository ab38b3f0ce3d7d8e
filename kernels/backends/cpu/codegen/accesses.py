"""Loads, stores and additions: each is made plainly, or in a way that suits a whole row."""

from __future__ import annotations

from undertow.kernels.backends.common.checks import USES
from undertow.kernels.backends.common.lowering import Lowering
from undertow.kernels.backends.common.names import pointer_name
from undertow.kernels.compiler.analysis.races import Sharing
from undertow.kernels.compiler.ir.nodes import Access
from undertow.kernels.compiler.ir.values import TRUE, as_value, cast

from .faults import Faults
from .rows import row_and_shift
from .sweeps import Sweeps
from .syntax import TYPE_NAMES, indented, literal

_MOST_TO_UNROLL = 80  # values in a kernel


class Accesses:
    def __init__(
        self, lowering: Lowering, sharing: Sharing, sweeps: Sweeps, faults: Faults
    ) -> None:
        self._lowering, self._sharing, self._sweeps, self._faults = (
            lowering,
            sharing,
            sweeps,
            faults,
        )
        self._indices, self._lanes = lowering.indices, lowering.lanes
        self._is_long = len(self._indices.function.values()) > _MOST_TO_UNROLL

    def add(self, access: Access, depth: int) -> None:
        sweeps, origin = self._sweeps, self._lowering.origin[access]
        is_deferrable = (depth == 0 or self._lanes.in_step) and origin in self._sharing.deferrable
        is_proved = origin in self._lowering.proved
        is_late = access.writes and self._is_by_row(access) and not (is_deferrable and is_proved)
        if access.array.memory in sweeps.current.written_late and not is_late:
            sweeps.begin()
        sweep, guard = sweeps.current, sweeps.use(access.guard)
        value = sweeps.use(access.value) if access.writes else sweeps.define(access.value)
        if is_late:
            sweep.cell += sweep.accesses.write_row_if(guard, access, value)
            sweep.written_late |= set() if is_deferrable else {access.array.memory}
        elif is_deferrable:
            term = value if access.guard is TRUE else f"select({guard}, {value}, {_zero(access)})"
            self._defer(access, origin, term)
        else:
            is_shared = not access.writes and self._lanes.share(access.value)
            lines = self._plain(access, value, guard)
            (sweep.before if is_shared else sweep.cell).extend(lines)

    def _is_by_row(self, access: Access) -> bool:
        """Whether this is to consecutive cells, on a condition that the whole row shares."""
        return (
            self._lowering.is_flat
            and access.guard is not TRUE
            and self._lanes.share(access.guard)
            and (access.array.type.is_float or not access.writes)
            and row_and_shift(access.index[0], self._lanes)[0] is not None
        )

    def _plain(self, access: Access, value: str, guard: str) -> list[str]:
        sweeps, array, is_guarded = self._sweeps, access.array, access.guard is not TRUE
        offset = sweeps.use(access.index[0])
        cell = f"{pointer_name(array)}[{offset}]"
        if self._is_by_row(access) and not access.writes:
            cell, is_guarded = sweeps.current.accesses.read_row_if(guard, access), False
        if access.writes:
            lines = [f"{cell} {'+=' if access.kind == 'add' else '='} {value}"]
        else:
            widened = cell if array.type.is_float else f"{TYPE_NAMES[array.type]}({cell})"
            lines = [f"{value} = {widened}"]
        if array.memory in self._lowering.watched:
            marks, item = f"marks_{pointer_name(array)}", sweeps.linear(sweeps.column)
            test = f"collides({marks}, {offset}, {item}, {USES[access.kind]})"
            lines.append(self._faults.noted(test, access, sweeps.column))
        if not is_guarded:
            return lines
        default = [] if access.writes else [f"{value} = {_zero(access)}"]
        return [*default, f"if {guard}:", *indented(lines)]

    def _defer(self, access: Access, origin: Access, term: str) -> None:
        (offset,), sweep = access.index, self._sweeps.current
        if self._lanes.share(offset):
            sweep.cell += sweep.accesses.add_to_one_cell(access.array, offset, term, self._is_long)
            return
        group = [
            a for a in self._indices.function.accesses() if a.array.memory == origin.array.memory
        ]
        # Adding a zero is harmless only where nothing but additions touches the array.
        safe = origin in self._lowering.proved and all(a.kind == "add" for a in group)
        self._sweeps.use(offset)
        sweep.cell += sweep.accesses.add(
            access.array, offset, term, safe, self._part(origin, group)
        )

    def _part(self, add: Access, group: list[Access]) -> int | None:
        """A number for the row that is added to, if the group keeps to rows at fixed offsets."""
        indices = self._indices
        if indices.geometry.layouts[add.array.slot].repeats_cells:
            return None
        offsets = {}
        for other in group:
            pairs = list(zip(indices.cell(add)[:-1], indices.cell(other)[:-1], strict=False))
            is_alike = other.array == add.array and all(a.terms == b.terms for a, b in pairs)
            if not (is_alike and other in self._sharing.deferrable):
                return None
            offsets[other] = tuple(b.constant for _, b in pairs)
        distinct = list(dict.fromkeys(offsets.values()))
        return distinct.index(offsets[add]) if len(distinct) > 1 else None


def _zero(access: Access) -> str:
    return literal(cast(as_value(0), access.array.type))
