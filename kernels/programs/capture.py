"""The first call of a program, which runs as usual while its launches and rules are noted."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .. import structs
from ..architectures import CPU, preferred
from ..array import Array
from ..bare import BareArray
from ..errors import KernelError
from ..memory import Buffer, Frozen, now
from ..overlap import extent
from ..parallel.collectives import Collective
from ..patterns import is_array
from ..plan import Launch
from ..recorder import Owner, current_recorder, recording
from ..storage import Storage
from .batch import Slot, SlotLaunch
from .signature import is_number, says_where_to_launch
from .stages import ArrayInSlot, RuleStage, call_rule
from .variables import Cells, Variable


class ProgramError(KernelError):
    """Something that a replay could not repeat."""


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
        self.passed_whole: set[int] = set()  # the ids of structs that a rule or the caller got
        self._arrays, self._outer, self._began = arrays, current_recorder(), now()
        self._stand_ins: dict[Buffer, StandIn] = {}
        self._slots: weakref.WeakKeyDictionary[Any, tuple[Slot, int]] = weakref.WeakKeyDictionary()
        self._lent: dict[tuple[int, int], Slot] = {}
        self._from_rules: set[Slot] = set()
        self._seen_as: dict[int, Array] = {}  # one array that is passed twice arrives as one
        self._numbers = 0
        self._arch = preferred(arrays, arrays[0].arch if arrays else CPU()).local

    def run(self, function: Callable[..., Any], args: Any) -> tuple[Any, Any]:
        """Calls `function(*args[0], **args[1])`. Gives its result, and that in terms of slots."""
        arrays = iter(self._arrays)
        seen = structs.mapped(lambda leaf: self._argument(leaf, arrays), args, says_where_to_launch)
        before = structs.leaves(seen, says_where_to_launch)
        with recording(self):
            result = function(*seen[0], **seen[1])
        after = structs.leaves(seen, says_where_to_launch)
        if [*map(id, after)] != [*map(id, before)]:
            raise ProgramError(
                "this program replaces a member of an argument, which a replay would not do; "
                "write in place, as in `x[...] = new`, or return the new array"
            )
        if any(isinstance(x, BareArray) for x in structs.leaves(result, says_where_to_launch)):
            raise ProgramError("a program cannot return a NumPy or CuPy array; return an `Array`")
        template = self._template(result)
        result = self._real(result)
        # These lead back here, and the cycle would keep the arguments' memory.
        self._stand_ins.clear()
        self._seen_as.clear()
        self._require_none_kept(result)
        return result, template

    def has_launched_on(self, variable: Variable) -> bool:
        """Whether this is the contents of a bare array that a kernel has read or written."""
        if not isinstance(variable, Cells):
            return False
        cells = variable.array
        if not is_array(cells):
            return False
        low, high = (
            byte_bounds(cells) if isinstance(cells, np.ndarray) else extent(Array.borrow(cells))
        )
        given = [array.buffer for array in self._arrays]
        lent = [*self._lent, *((b.address, b.tag.nbytes) for b in given if b.borrowed)]
        return any(start < high and low < start + nbytes for start, nbytes in lent)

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
            self.passed_whole.add(id(part))
            return says_where_to_launch(part)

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
        found = [self._slot(b, n in plan.writes) for n, b in enumerate(launch.buffers)]
        offsets = [o - origin for o, (_, origin) in zip(launch.offsets, found, strict=True)]
        slots = tuple([slot for slot, _ in found])
        real = [b.real if isinstance(b, StandIn) else b for b in launch.buffers]
        with recording(self._outer):
            launch._replace(buffers=real).submit()
        self.events.append(SlotLaunch(plan, slots, tuple(offsets), launch.scalars, launch.arch))

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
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
