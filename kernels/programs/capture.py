"""The first call of a program, which runs as usual while its launches and rules are noted."""

from __future__ import annotations

import dataclasses
import gc
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, cast

from undertow.kernels.arrays.architectures import CPU, preferred
from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.borrowed import BareArray
from undertow.kernels.core import structs
from undertow.kernels.core.errors import KernelError
from undertow.kernels.memory.buffers import Buffer, Frozen, now
from undertow.kernels.memory.storage import Storage
from undertow.kernels.runtime.collectives import Collective
from undertow.kernels.runtime.patterns import is_array
from undertow.kernels.runtime.plan import Launch
from undertow.kernels.runtime.recorder import Owner, current_recorder, recording

from .batch import Slot, SlotLaunch
from .kinds import is_constant, is_pure
from .signature import is_number, says_where_to_launch
from .stages import ArrayInSlot, RuleStage, call_rule
from .variables import Cells

_EDITS_AN_ARRAY = "it edits a NumPy or CuPy array after a kernel or a rule has read it"


class ProgramError(KernelError):
    """Something that a replay could not repeat."""


def call_keeping_members(function: Callable[..., Any], args: Any) -> Any:
    """`function(*args[0], **args[1])`, for structs that are copies of the caller's."""
    before = structs.leaves(args, says_where_to_launch)
    result = function(*args[0], **args[1])
    if [*map(id, structs.leaves(args, says_where_to_launch))] != [*map(id, before)]:
        raise ProgramError(
            "this program replaces a member of an argument, which a replay would not do; "
            "write in place, as in `x[...] = new`, or return the new array"
        )
    return result


class StandIn:
    """An argument's buffer as the function sees it, so as to tell it from a captured one."""

    def __init__(self, real: Buffer, owner: Capture) -> None:
        self.real, self.owner = real, owner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


class Capture(Owner):
    """Afterwards, the slots that `events` use are `given`, numbers, `captured`, or `made`."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self.events: list[SlotLaunch | RuleStage] = []
        self.given: list[tuple[Slot, int, int]] = []  # with an argument, and where it is in that
        self.captured: dict[Buffer, Slot] = {}
        self.made: dict[Slot, Frozen | None] = {}  # with its first contents, unless they are zeros
        self.passed_whole: set[int] = set()  # the ids of dataclasses that a rule or caller got
        self._arrays, self._outer, self._began = arrays, current_recorder(), now()
        self._stand_ins: dict[Buffer, StandIn] = {}
        self._slots: weakref.WeakKeyDictionary[Any, tuple[Slot, int]] = weakref.WeakKeyDictionary()
        self._lent: dict[tuple[int, int], Slot] = {}
        self._from_rules: set[Slot] = set()
        self._seen_as: dict[int, Array] = {}  # one array that is passed twice arrives as one
        self._bare: dict[int, Cells] = {}  # by id: the NumPy and CuPy arrays that it has used
        self._passed: list[Any] = []
        self._cause: str | None = None
        self._numbers = 0
        self._arch = preferred(arrays, arrays[0].arch if arrays else CPU()).local

    def run(self, function: Callable[..., Any], args: Any) -> tuple[Any, Any]:
        """Calls `function(*args[0], **args[1])`. Gives its result, and that in terms of slots."""
        arrays = iter(self._arrays)
        seen = structs.mapped(lambda leaf: self._argument(leaf, arrays), args, says_where_to_launch)
        with recording(self):
            result = call_keeping_members(function, seen)
        if any(isinstance(x, BareArray) for x in structs.leaves(result, says_where_to_launch)):
            raise ProgramError("a program cannot return a NumPy or CuPy array; return an `Array`")
        self._note_passed(result)
        template = self._template(result)
        result = self._real(result)
        # These lead back here, and the cycle would keep the arguments' memory.
        self._stand_ins.clear()
        self._seen_as.clear()
        self._require_none_kept(result)
        return result, template

    def why_unrepeatable(self, known: Collection[int]) -> str | None:
        """Why a replay could differ, if it could. The ids of the guarded objects are `known`."""
        if not all(cells.is_unchanged() for cells in self._bare.values()):
            self.note_unrepeatable(_EDITS_AN_ARRAY)
        for leaf in self._passed:
            if id(leaf) not in known:
                kind = type(leaf).__name__
                self.note_unrepeatable(f"it makes a {kind}, and returns it or gives it to a rule")
        return self._cause

    def note_unrepeatable(self, cause: str) -> None:
        self._cause = self._cause or cause

    def _note_use(self, array: Any) -> None:
        """A replay reads a bare array as it is at the end, so it must be so at every use."""
        if id(array) not in self._bare:
            self._bare[id(array)] = Cells(array, "")
        elif not self._bare[id(array)].is_unchanged():
            self.note_unrepeatable(_EDITS_AN_ARRAY)

    def _note_passed(self, tree: Any) -> None:
        """Every replay would pass on the same objects, in whatever state they were left."""
        for leaf in structs.leaves(tree, says_where_to_launch):
            if isinstance(leaf, BareArray):
                self._note_use(leaf)
            elif not (isinstance(leaf, Array | slice) or is_constant(leaf) or is_pure(leaf)):
                self._passed += [] if says_where_to_launch(leaf) else [leaf]

    def _argument(self, leaf: Any, arrays: Any) -> Any:
        if is_number(leaf):
            array = Array.scalar(self._arch, leaf)
            array.buffer.writable = False
            self._slots[array.buffer] = Slot(array.dtype.itemsize, number=self._numbers), 0
            self._numbers += 1
            return array
        if not is_array(leaf):
            return leaf
        array = next(arrays)
        if (buffer := array.buffer) not in self._stand_ins:
            sharers = [n for n, other in enumerate(self._arrays) if other.buffer is buffer]
            starts, stops = zip(*(self._arrays[n].span for n in sharers), strict=True)
            slot = Slot(max(stops) - min(starts), buffer.backend)
            stand_in = self._stand_ins[buffer] = StandIn(buffer, self)
            self._slots[stand_in] = slot, min(starts)
            self.given.append((slot, sharers[0], min(starts) - array.offset))
        seen = array.on(cast(Buffer, self._stand_ins[buffer]), array.offset)
        if not seen.ndim:  # so that arithmetic on scalars does not split a GPU's batch
            seen.arch = preferred([seen], self._arch)
        return self._seen_as.setdefault(id(leaf), seen)

    def _slot(self, buffer: Buffer, is_written: bool) -> tuple[Slot, int]:
        """A buffer's slot, and where in the buffer that starts."""
        if buffer not in self._slots:
            slot = Slot(buffer.tag.nbytes, buffer.backend)
            if buffer.borrowed:  # each launch borrows a NumPy array anew
                slot = self._lent.setdefault((buffer.address, slot.nbytes), slot)
            self._slots[buffer] = slot, 0
            self.captured[buffer] = slot
        if is_written and buffer in self.captured:
            if not isinstance(buffer.storage, Storage):
                raise ProgramError(
                    "a program writes to a NumPy array or a CuPy array that is not one of its "
                    "arguments; pass it in, or make it an `Array` with `arch.zeros`"
                )
            if buffer.tag.serial > self._began:
                contents = None if buffer.pristine else buffer.freeze(0, buffer.tag.nbytes)
                self.made[self.captured.pop(buffer)] = contents
        return self._slots[buffer]

    def _template(self, tree: Any) -> Any:
        """`tree` in terms of slots. Whoever gets its arrays may write to them."""

        def in_slot(leaf: Any) -> Any:
            if not isinstance(leaf, Array):
                return leaf
            is_ours = not leaf.buffer.borrowed
            return ArrayInSlot.of(leaf, *self._slot(leaf.buffer, is_written=is_ours))

        def is_leaf(part: Any) -> bool:
            if not (is_kept_whole := says_where_to_launch(part)) and dataclasses.is_dataclass(part):
                self.passed_whole.add(id(part))
            return is_kept_whole

        return structs.mapped(in_slot, tree, is_leaf)

    def _real(self, tree: Any) -> Any:
        def real(leaf: Any) -> Any:
            is_stand_in = isinstance(leaf, Array) and isinstance(leaf.buffer, StandIn)
            return leaf.on(leaf.buffer.real, leaf.offset) if is_stand_in else leaf

        return structs.mapped(real, tree, says_where_to_launch)

    def _require_none_kept(self, result: Any) -> None:
        returned = {
            getattr(leaf, "buffer", None) for leaf in structs.leaves(result, says_where_to_launch)
        }
        suspects = self.made.keys() - self._from_rules

        def any_kept() -> bool:
            return any(s in suspects and b not in returned for b, (s, _) in self._slots.items())

        if any_kept():
            gc.collect()  # it may be held only by a cycle
        if any_kept():
            raise ProgramError(
                "this program makes an array and keeps it, as a variable, a closure or a plain "
                "object does, which a replay would not do; make it before the call, pass it to "
                "a rule as an argument, or return it, bare or in a dataclass, tuple, list or dict"
            )

    def launch(self, launch: Launch) -> None:
        plan = launch.plan
        for buffer in launch.buffers:
            if buffer.borrowed and not isinstance(buffer, StandIn):
                # Arrays that overlap are on one buffer, whose storage is a dict of them.
                for part in structs.leaves(buffer.storage):
                    lender = part.buffer.storage if isinstance(part, Array) else part
                    if isinstance(lender, BareArray):
                        self._note_use(lender)
        found = [self._slot(b, n in plan.writes) for n, b in enumerate(launch.buffers)]
        offsets = [o - origin for o, (_, origin) in zip(launch.offsets, found, strict=True)]
        slots = tuple([slot for slot, _ in found])
        real = [b.real if isinstance(b, StandIn) else b for b in launch.buffers]
        with recording(self._outer):
            launch._replace(buffers=real).submit()
        self.events.append(SlotLaunch(plan, slots, tuple(offsets), launch.scalars, launch.arch))

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        self._note_passed(args)
        template = self._template(args)
        with recording(self._outer):
            result = call_rule(function, self._real(args))
        for leaf in structs.leaves(result, says_where_to_launch):
            if isinstance(leaf, Array):
                self._from_rules.add(self._slot(leaf.buffer, True)[0])
                self.made[self._slots[leaf.buffer][0]] = None
        self.events.append(RuleStage(function, template, self._template(result)))
        return result

    def communicate(self, collective: Collective, array: Array) -> None:
        self.call(collective.submit, (array,))

    def may_use(self, buffer: Buffer) -> bool:
        # Whether a captured buffer may be used is asked again when its launch is passed on.
        return not isinstance(buffer, StandIn)

    def admit(self, arrays: Sequence[Array]) -> None:
        self.admit_test()

    def admit_test(self) -> None:
        raise self.refuse_export("this")

    def refuse_export(self, how: str) -> KernelError:
        return ProgramError(
            f"{how} reads an array or a number on the host inside a program, so a replay would not "
            "see it change. Numbers in the arguments arrive as arrays: close over one that gives a "
            "size, an index or a count, and decide anything else in a kernel or outside"
        )

    def refuse_outsider(self) -> KernelError:
        return ProgramError(
            "an argument of a program is used where the program cannot see it: after the call, "
            "in another thread, or in a rule that was not given it as an argument"
        )
