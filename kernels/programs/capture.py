"""Recording a call of a program: it runs as usual while its launches and rules are noted."""

from __future__ import annotations

import dataclasses
import gc
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, cast

from undertow.kernels.arrays.architectures import CPU, choose_architecture
from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.external import ExternalArray
from undertow.kernels.core import structs
from undertow.kernels.core.errors import KernelError
from undertow.kernels.memory.buffers import Buffer, FrozenBuffer, logical_time
from undertow.kernels.memory.storage import Storage
from undertow.kernels.runtime.patterns import is_array
from undertow.kernels.runtime.recorder import Collective, Launch, Owner, current_recorder, recording

from .allow_list import is_constant, is_pure
from .ir.operations import Exchange, Operation, Slot
from .signature import is_number, is_static
from .stages import ArrayInSlot, RuleStage, call_rule
from .variables import ArrayContents

_EDITS_AN_ARRAY = "it edits a NumPy or CuPy array after a kernel or a rule has read it"


class ProgramError(KernelError):
    """A program does something that a replay could not repeat."""


def call_forbidding_rebinding(function: Callable[..., Any], args: Any) -> Any:
    """Call `function(*args[0], **args[1])`, and refuse if it replaces a member of an argument.

    The function is given copies of the caller's structs, so such a change would be lost.
    """
    before = structs.leaves(args, is_static)
    result = function(*args[0], **args[1])
    if [*map(id, structs.leaves(args, is_static))] != [*map(id, before)]:
        raise ProgramError(
            "this program replaces a member of an argument, which a replay would not do; "
            "write in place, as in `x[...] = new`, or return the new array"
        )
    return result


class BufferProxy:
    """A stand-in for an argument's buffer, to distinguish it from that buffer in a closure."""

    def __init__(self, real: Buffer, owner: Capture) -> None:
        self.real, self.owner = real, owner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


class Capture(Owner):
    """The recorder for one call of a program.

    Afterwards `events` lists the operations and rule calls. Each slot that they use is a number, or
    is in `given` (an argument), `captured` (from a closure or a global) or `made` (allocated by the
    call). `arrays` are the call's arguments, and `reachable` is all else that it can see.
    """

    def __init__(self, arrays: Sequence[Array], reachable: Iterable[Any]) -> None:
        self.events: list[Operation | RuleStage] = []
        self.given: list[tuple[Slot, int, int]] = []  # a slot, its argument, and its offset in that
        self.captured: dict[Buffer, Slot] = {}
        self.made: dict[Slot, FrozenBuffer | None] = {}  # the first contents, or None for zeros
        self.passed_whole: set[int] = set()  # the ids of dataclasses that a rule or caller got
        self._arrays, self._outer, self._began = arrays, current_recorder(), logical_time()
        self._proxies: dict[Buffer, BufferProxy] = {}
        self._slots: weakref.WeakKeyDictionary[Any, tuple[Slot, int]] = weakref.WeakKeyDictionary()
        self._borrowed_slots: dict[tuple[int, int], Slot] = {}
        self._from_rules: set[Slot] = set()
        self._seen_as: dict[int, Array] = {}  # one array that is passed twice arrives as one
        # The NumPy and CuPy arrays that the call has used, by id.
        self._external: dict[int, ArrayContents] = {}
        self._passed: list[Any] = []
        self._cause: str | None = None
        self._numbers = 0
        # Arithmetic on numbers runs where the fields are, so that a GPU does not wait for it.
        placed = arrays if any(array.ndim for array in arrays) else [*arrays, *reachable]
        self._arch = choose_architecture(placed, arrays[0].arch if arrays else CPU()).local

    def run(self, function: Callable[..., Any], args: Any) -> tuple[Any, Any]:
        """Call the function, and return its result and a template of that in terms of slots."""
        arrays = iter(self._arrays)
        seen = structs.mapped(lambda leaf: self._argument(leaf, arrays), args, is_static)
        with recording(self):
            result = call_forbidding_rebinding(function, seen)
        if self._outer:
            self._outer.flush()  # queued launches would keep the temporaries alive
        if any(isinstance(x, ExternalArray) for x in structs.leaves(result, is_static)):
            raise ProgramError("a program cannot return a NumPy or CuPy array; return an `Array`")
        self._note_passed(result)
        template = self._template(result)
        result = self._without_proxies(result)
        # These refer back to this object, and that cycle would keep the arguments' memory alive.
        self._proxies.clear()
        self._seen_as.clear()
        self._require_none_kept(result)
        return result, template

    @property
    def calls_rules(self) -> bool:
        """Whether the function has called a rule, whose Python runs again at each replay."""
        return any(type(event) is RuleStage for event in self.events)

    def why_unrepeatable(self, known: Collection[int]) -> str | None:
        """Return why a replay could differ, or None. `known` holds the ids of guarded objects."""
        if not all(cells.is_unchanged() for cells in self._external.values()):
            self.note_unrepeatable(_EDITS_AN_ARRAY)
        for leaf in self._passed:
            if id(leaf) not in known:
                kind = type(leaf).__name__
                self.note_unrepeatable(f"it makes a {kind}, and returns it or gives it to a rule")
        return self._cause

    def note_unrepeatable(self, cause: str) -> None:
        """Keep the first reason why this call cannot be replayed."""
        self._cause = self._cause or cause

    def _note_use(self, array: Any) -> None:
        """Check that a NumPy or CuPy array is the same at each use, as it will be in a replay."""
        if id(array) not in self._external:
            self._external[id(array)] = ArrayContents(array, "")
        elif not self._external[id(array)].is_unchanged():
            self.note_unrepeatable(_EDITS_AN_ARRAY)

    def _note_passed(self, tree: Any) -> None:
        """Note the objects that a rule or the caller gets, since every replay would reuse them."""
        for leaf in structs.leaves(tree, is_static):
            if isinstance(leaf, ExternalArray):
                self._note_use(leaf)
            elif not (isinstance(leaf, Array | slice) or is_constant(leaf) or is_pure(leaf)):
                self._passed += [] if is_static(leaf) else [leaf]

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
        if (buffer := array.buffer) not in self._proxies:
            sharers = [n for n, other in enumerate(self._arrays) if other.buffer is buffer]
            starts, stops = zip(*(self._arrays[n].span for n in sharers), strict=True)
            slot = Slot(max(stops) - min(starts), buffer.backend)
            proxy = self._proxies[buffer] = BufferProxy(buffer, self)
            self._slots[proxy] = slot, min(starts)
            self.given.append((slot, sharers[0], min(starts) - array.offset))
        seen = array.with_buffer(cast(Buffer, self._proxies[buffer]), array.offset)
        if not seen.ndim:  # so that arithmetic on scalars does not split a GPU's batch
            seen.arch = choose_architecture([seen], self._arch)
        return self._seen_as.setdefault(id(leaf), seen)

    def _slot(self, buffer: Buffer, is_written: bool) -> tuple[Slot, int]:
        """Return a buffer's slot, and the offset in the buffer at which the slot starts."""
        if buffer not in self._slots:
            slot = Slot(buffer.tag.nbytes, buffer.backend)
            if buffer.borrowed:  # each launch borrows a NumPy array anew
                slot = self._borrowed_slots.setdefault((buffer.address, slot.nbytes), slot)
            self._slots[buffer] = slot, 0
            self.captured[buffer] = slot
        if is_written and buffer in self.captured:
            if not isinstance(buffer.storage, Storage):
                raise ProgramError(
                    "a program writes to a NumPy array or a CuPy array that is not one of its "
                    "arguments; pass it in, or make it an `Array` with `arch.zeros`"
                )
            if buffer.tag.serial > self._began:
                contents = None if buffer.is_unwritten else buffer.freeze(0, buffer.tag.nbytes)
                self.made[self.captured.pop(buffer)] = contents
        return self._slots[buffer]

    def _template(self, tree: Any) -> Any:
        """Return a tree with slots in place of its arrays, which count as written."""

        def in_slot(leaf: Any) -> Any:
            if not isinstance(leaf, Array):
                return leaf
            is_ours = not leaf.buffer.borrowed
            return ArrayInSlot.of(leaf, *self._slot(leaf.buffer, is_written=is_ours))

        def is_leaf(part: Any) -> bool:
            if not (is_kept_whole := is_static(part)) and dataclasses.is_dataclass(part):
                self.passed_whole.add(id(part))
            return is_kept_whole

        return structs.mapped(in_slot, tree, is_leaf)

    def _without_proxies(self, tree: Any) -> Any:
        """Return a tree with the real buffers in place of their proxies."""

        def real(leaf: Any) -> Any:
            is_proxy = isinstance(leaf, Array) and isinstance(leaf.buffer, BufferProxy)
            return leaf.with_buffer(leaf.buffer.real, leaf.offset) if is_proxy else leaf

        return structs.mapped(real, tree, is_static)

    def _require_none_kept(self, result: Any) -> None:
        """Refuse if an array that the call allocated outlives it without being returned."""
        returned = {getattr(leaf, "buffer", None) for leaf in structs.leaves(result, is_static)}
        suspects = self.made.keys() - self._from_rules

        def any_kept() -> bool:
            return any(s in suspects and b not in returned for b, (s, _) in self._slots.items())

        if any_kept():
            gc.collect()  # it may be held only by a cycle
        if any_kept():
            raise ProgramError(
                "this program makes an array and keeps it, as a variable, a closure or a plain "
                "object does, which a replay would not do; make it before the call, pass it to "
                "a rule as an argument, or return it, alone or in a dataclass, tuple, list or dict"
            )

    def launch(self, launch: Launch) -> None:
        """Record a launch, and pass it on to the enclosing recorder."""
        plan = launch.plan
        for buffer in launch.buffers:
            if buffer.borrowed and not isinstance(buffer, BufferProxy):
                # Arrays that overlap are on one buffer, whose storage is a dict of them.
                for part in structs.leaves(buffer.storage):
                    lender = part.buffer.storage if isinstance(part, Array) else part
                    if isinstance(lender, ExternalArray):
                        self._note_use(lender)
        found = [self._slot(b, n in plan.writes) for n, b in enumerate(launch.buffers)]
        offsets = [o - origin for o, (_, origin) in zip(launch.offsets, found, strict=True)]
        slots = tuple([slot for slot, _ in found])
        real = [b.real if isinstance(b, BufferProxy) else b for b in launch.buffers]
        with recording(self._outer):
            launch._replace(buffers=real).submit()
        self.events.append(Operation(plan, slots, tuple(offsets), launch.scalars, launch.arch))

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """Record a call of a rule, and carry it out under the enclosing recorder."""
        self._note_passed(args)
        template = self._template(args)
        with recording(self._outer):
            result = call_rule(function, self._without_proxies(args))
        for leaf in structs.leaves(result, is_static):
            if isinstance(leaf, Array):
                self._from_rules.add(self._slot(leaf.buffer, True)[0])
                self.made[self._slots[leaf.buffer][0]] = None
        self.events.append(RuleStage(function, template, self._template(result)))
        return result

    def communicate(self, collective: Collective, array: Array) -> None:
        """Record a collective operation, and pass it on to the enclosing recorder."""
        slot, origin = self._slot(array.buffer, is_written=True)
        with recording(self._outer):
            collective.submit(self._without_proxies(array))
        plan = Exchange(collective, array.layout, array.buffer.backend, array.arch)
        self.events.append(Operation(plan, (slot,), (array.offset - origin,), b"", array.arch))

    def may_use(self, buffer: Buffer) -> bool:
        """Return whether a launch may use a buffer: any but the proxy of another capture."""
        # Whether a captured buffer may be used is asked again when its launch is passed on.
        return not isinstance(buffer, BufferProxy)

    def check_read(self, arrays: Sequence[Array]) -> None:
        """Refuse every read of an array on the host."""
        self.check_control_flow()

    def check_control_flow(self) -> None:
        """Refuse to let an array decide the host's control flow."""
        raise self.export_error("this")

    def export_error(self, how: str) -> KernelError:
        """Return the error for reading an array on the host inside a program."""
        return ProgramError(
            f"{how} reads an array or a number on the host inside a program, so a replay would not "
            "see it change. Numbers in the arguments arrive as arrays: close over one that gives a "
            "size, an index or a count, and decide anything else in a kernel or outside"
        )

    def outside_use_error(self) -> KernelError:
        """Return the error for using a program's argument outside its call."""
        return ProgramError(
            "an argument of a program is used where the program cannot see it: after the call, "
            "in another thread, or in a rule that was not given it as an argument"
        )
