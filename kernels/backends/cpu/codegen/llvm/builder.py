"""A builder of LLVM IR that places each pure instruction outside as many loops as it can.

It writes text, because the objects of `llvmlite.ir` would take longer to make and to print than
LLVM takes to compile them. An operand is a scalar or a vector, and every method takes both.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

_INTRINSIC_SUFFIXES = {"double": "f64", "float": "f32", "ptr": "p0"}
_BYTES = {"double": 8, "float": 4, "ptr": 8, "i64": 8, "i32": 4, "i16": 2, "i8": 1, "i1": 1}


def type_name(element: str, width: int) -> str:
    """Return the LLVM type of `width` elements, which is a scalar type if there is one."""
    return element if width == 1 else f"<{width} x {element}>"


def size_of(element: str) -> int:
    """Return the size of an LLVM scalar type in bytes."""
    return _BYTES[element]


class Operand(NamedTuple):
    """A register or a literal. `level` is the number of scopes around its definition."""

    name: str
    element: str
    width: int = 1
    level: int = 0

    @property
    def type(self) -> str:
        """Its LLVM type."""
        return type_name(self.element, self.width)

    @property
    def suffix(self) -> str:
        """Its type as it is spelled in the name of an intrinsic, such as `v4f64`."""
        scalar = _INTRINSIC_SUFFIXES.get(self.element, self.element)
        return scalar if self.width == 1 else f"v{self.width}{scalar}"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def literal(number: float, element: str = "i64") -> Operand:
    """Return a scalar constant. A float is written in hexadecimal, which keeps every bit."""
    if element in ("double", "float"):
        return Operand(f"0x{struct.pack('>d', number).hex()}", element)
    return Operand(str(int(number)), element)


@dataclass
class Scope:
    """The body of the function, of a loop or of a branch, while it is being written."""

    floor: int  # no instruction that is made inside is placed further out than this level
    lines: list[str] = field(default_factory=list)
    keys: list[Hashable] = field(default_factory=list)  # its entries in `Builder.known`


class Builder:
    """The body of one function, and the declarations that it needs.

    A scope's lines are added to its parent's when it closes. So whatever is added to the parent in
    the meantime comes before it, which is how invariant instructions leave loops.
    """

    def __init__(self) -> None:
        #: The operands that are in scope, by the text of their instruction or by a caller's key.
        self.known: dict[Hashable, Operand] = {}
        self.definitions: dict[str, None] = {}  # what the module needs besides the function
        self._scopes = [Scope(0)]
        self._allocations: list[str] = []
        self._numbers = itertools.count()

    @property
    def level(self) -> int:
        """The number of loops and branches that are open."""
        return len(self._scopes) - 1

    def remember(self, key: Hashable, operand: Operand) -> Operand:
        """Put an operand in `known` until the scope that defines it closes."""
        self.known[key] = operand
        self._scopes[operand.level].keys.append(key)
        return operand

    def pure(
        self, element: str, width: int, text: str, *operands: Operand, floor: int = 0
    ) -> Operand:
        """Add an instruction that is safe to run anywhere, unless the same one is in scope."""
        if (known := self.known.get(text)) is not None:
            return known
        level = max(floor, self._scopes[-1].floor, *[operand.level for operand in operands])
        name = f"%v{next(self._numbers)}"
        self._scopes[level].lines.append(f"{name} = {text}")
        return self.remember(text, Operand(name, element, width, level))

    def effect(self, element: str, width: int, text: str) -> Operand:
        """Add an instruction with a result, which must run exactly here."""
        name = f"%v{next(self._numbers)}"
        self.do(f"{name} = {text}")
        return Operand(name, element, width, self.level)

    def do(self, text: str) -> None:
        """Add an instruction with no result."""
        self._scopes[-1].lines.append(text)

    def broadcast(self, operand: Operand, width: int) -> Operand:
        """Return a scalar in every lane of a vector. A vector is returned unchanged."""
        if operand.width == width:
            return operand
        if not operand.name.startswith("%"):
            return Operand(f"splat ({operand})", operand.element, width)
        return self.shuffle(first := self.pack([operand], width), first, [0] * width)

    def widen(self, *operands: Operand) -> list[Operand]:
        """Broadcast the scalars among some operands, if any of them is a vector."""
        width = max([operand.width for operand in operands])
        return [self.broadcast(operand, width) for operand in operands]

    def shuffle(self, a: Operand, b: Operand, lanes: Sequence[int]) -> Operand:
        """Pick lanes out of two vectors, whose lanes are numbered one after the other."""
        mask = f"<{len(lanes)} x i32> <{', '.join([f'i32 {lane}' for lane in lanes])}>"
        return self.pure(a.element, len(lanes), f"shufflevector {a}, {b}, {mask}", a, b)

    def reverse(self, vector: Operand) -> Operand:
        """Return a vector with its lanes in the opposite order."""
        return self.shuffle(vector, vector, range(vector.width - 1, -1, -1))

    def transpose(self, rows: Sequence[Operand]) -> list[Operand]:
        """Return the columns of a square matrix, whose size is a power of 2."""
        rows, lanes = list(rows), range(width := len(rows))
        # Each round exchanges one bit of the number of the row with that bit of the lane.
        for bit in (1 << n for n in range(width.bit_length() - 1)):
            for low in (n for n in lanes if not n & bit):
                a, b = rows[low], rows[low + bit]
                picks = [n - bit + width if n & bit else n for n in lanes]
                rows[low] = self.shuffle(a, b, picks)
                rows[low + bit] = self.shuffle(a, b, [pick + bit for pick in picks])
        return rows

    def lane(self, operand: Operand, n: int) -> Operand:
        """Return one lane of a vector. A scalar stands for all lanes."""
        if operand.width == 1:
            return operand
        return self.pure(operand.element, 1, f"extractelement {operand}, i32 {n}", operand)

    def pack(self, lanes: Sequence[Operand], width: int) -> Operand:
        """Return a vector whose first lanes are these scalars."""
        if width == 1:
            return lanes[0]
        vector = Operand("poison", lanes[0].element, width)
        for n, lane in enumerate(lanes):
            text = f"insertelement {vector}, {lane}, i32 {n}"
            vector = self.pure(lane.element, width, text, vector, lane)
        return vector

    def binary(self, opcode: str, a: Operand, b: Operand) -> Operand:
        """Add an arithmetic, logical or comparing instruction, such as `fadd` or `icmp slt`."""
        if a.width != b.width:
            a, b = self.widen(a, b)
        element = "i1" if "cmp" in opcode else a.element
        return self.pure(element, a.width, f"{opcode} {a}, {b.name}", a, b)

    def select(self, condition: Operand, if_true: Operand, if_false: Operand) -> Operand:
        """Add a `select`."""
        c, a, b = self.widen(condition, if_true, if_false)
        return self.pure(a.element, a.width, f"select {c}, {a}, {b}", c, a, b)

    def convert(self, opcode: str, operand: Operand, element: str) -> Operand:
        """Add a conversion, unless the operand has that type already."""
        if operand.element == element:
            return operand
        text = f"{opcode} {operand} to {type_name(element, operand.width)}"
        return self.pure(element, operand.width, text, operand)

    def call_text(self, result: str, function: str, *args: Operand) -> str:
        """Declare a function, and return the text of a call to it."""
        types = ", ".join([arg.type for arg in args])
        self.definitions[f"declare {result} @{function}({types})"] = None
        return f"call {result} @{function}({', '.join(map(str, args))})"

    def call(self, element: str, width: int, function: str, *args: Operand) -> Operand:
        """Add a call of a function that has no side effects."""
        text = self.call_text(type_name(element, width), function, *args)
        return self.pure(element, width, text, *args)

    def offset(self, pointer: Operand, element: str, count: Operand) -> Operand:
        """Return the address that lies `count` elements after `pointer`."""
        if count.name == "0":
            return pointer
        return self.pure("ptr", 1, f"getelementptr {element}, {pointer}, {count}", pointer, count)

    def load(self, pointer: Operand, element: str, width: int = 1) -> Operand:
        """Load consecutive elements."""
        return self.effect(element, width, load_text(pointer, element, width))

    def store(self, pointer: Operand, value: Operand) -> None:
        """Store consecutive elements."""
        self.do(f"store {value}, {pointer}, align {size_of(value.element)}")

    def allocate(self, element: str, width: int = 1) -> Operand:
        """Return the address of a new local variable, which LLVM keeps in a register if it can."""
        name = f"%v{next(self._numbers)}"
        self._allocations.append(f"{name} = alloca {type_name(element, width)}")
        return Operand(name, "ptr")

    def allocate_bytes(self, nbytes: int) -> Operand:
        """Return the address of a new buffer on the stack, which starts on a cache line."""
        name = f"%v{next(self._numbers)}"
        self._allocations.append(f"{name} = alloca [{nbytes} x i8], align 64")
        return Operand(name, "ptr")

    def leave(self, result: Operand) -> None:
        """Return from the function."""
        self.do(f"ret {result}")
        self.do(f"unreachable{next(self._numbers)}:")

    @contextmanager
    def outside(self, level: int) -> Iterator[None]:
        """Add instructions to the scope at `level`, before the scopes that are open inside it."""
        self._scopes, inner = self._scopes[: level + 1], self._scopes[level + 1 :]
        yield
        self._scopes += inner

    @contextmanager
    def _scope(self, floor: int) -> Iterator[list[str]]:
        """Open a scope, and yield its lines, which the caller must add to the parent's."""
        self._scopes.append(scope := Scope(floor))
        yield scope.lines
        self._scopes.pop()
        for key in scope.keys:
            self.known.pop(key, None)

    @contextmanager
    def block(self) -> Iterator[None]:
        """Open a scope that runs once, so that what is defined in it can be defined again."""
        with self._scope(self._scopes[-1].floor) as lines:
            yield
        self._scopes[-1].lines += lines

    @contextmanager
    def when(self, condition: Operand, *, rarely: bool = False) -> Iterator[None]:
        """Run a block only if a scalar is true. If it `rarely` is, nothing is moved out of it."""
        n = next(self._numbers)
        with self._scope(self.level + 1 if rarely else self._scopes[-1].floor) as lines:
            yield
        weights = ', !prof !{!"branch_weights", i32 1, i32 10000}' * rarely
        self._scopes[-1].lines += [
            f"br {condition}, label %then{n}, label %end{n}{weights}",
            f"then{n}:",
            *lines,
            f"br label %end{n}",
            f"end{n}:",
        ]

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand) -> Iterator[LoopState]:
        """Run a block for each number in `range(start, stop, step)`."""
        n = next(self._numbers)
        is_constant = not step.name.startswith("%")

        def is_inside(counter: Operand) -> Operand:
            if is_constant:
                return self.binary("icmp slt" if int(step.name) > 0 else "icmp sgt", counter, stop)
            below, above = (self.binary(test, counter, stop) for test in ("icmp slt", "icmp sgt"))
            return self.select(self.binary("icmp sgt", step, literal(0)), below, above)

        enters = is_inside(start)
        with self._scope(self._scopes[-1].floor) as lines:
            yield (state := LoopState(Operand(f"%counter{n}", "i64", 1, self.level)))
            if state.may_overflow and step.name not in ("1", "-1"):
                following = self.call("i64", 1, "llvm.sadd.sat.i64", state.counter, step)
            else:
                following = self.binary("add nsw", state.counter, step)
            repeats = is_inside(following)
            if state.proceed is not None:
                repeats = self.binary("and", repeats, state.proceed)
        self._scopes[-1].lines += [
            f"br {enters}, label %before{n}, label %end{n}",
            f"before{n}:",
            f"br label %loop{n}",
            f"loop{n}:",
            f"%counter{n} = phi i64 [{start.name}, %before{n}], [{following.name}, %next{n}]",
            *lines,
            f"br label %next{n}",
            f"next{n}:",
            f"br {repeats}, label %loop{n}, label %end{n}",
            f"end{n}:",
        ]

    def module(self, header: str) -> str:
        """Return the text of the module, with the function under its `define` line."""
        lines = [*self._allocations, *self._scopes[0].lines]
        return "\n".join([*self.definitions, f"{header} {{", *lines, "}", ""])


@dataclass
class LoopState:
    """The counter of a loop, and what its body may set to change how the loop ends."""

    counter: Operand
    proceed: Operand | None = None  # the loop ends after an iteration in which this is false
    may_overflow: bool = False  # whether the step could take the counter past 64 bits


def load_text(pointer: Operand, element: str, width: int) -> str:
    """Return the text of a load of consecutive elements."""
    return f"load {type_name(element, width)}, {pointer}, align {size_of(element)}"
