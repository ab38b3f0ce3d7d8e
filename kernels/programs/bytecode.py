"""Reading a function's bytecode to list the variables, attributes and modules that it names.

A tally is a variable that is only counted in or appended to, as in `calls += 1` or `log.append(x)`.
It cannot affect a launch, so it needs no guard.
"""

from __future__ import annotations

import dis
import functools
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple

TEXT_METHODS = frozenset({"__repr__", "__str__", "__format__"})
CONSTRUCTORS = frozenset({"__new__", "__init__", "__post_init__"})
_CONSTANT_LOADS = "LOAD_CONST", "LOAD_SMALL_INT"


class Reference(NamedTuple):
    """One use of a global or a closure variable, such as `np.linalg.norm` or `calls += 1`."""

    name: str
    is_global: bool
    attributes: tuple[str, ...]  # those that are read from it straight away
    is_tally: bool


class Names(NamedTuple):
    """Everything outside itself that some code names."""

    references: frozenset[Reference]
    attributes: frozenset[str]
    tallies: frozenset[str]  # attributes that are counted in or appended to
    modules: frozenset[str]  # those that it imports
    assigned: frozenset[str]  # the closure variables that it assigns


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType, ignored: str | None = None) -> Names:
    """Return the names in some code and in the functions that are defined inside it.

    Attributes that are read directly from the argument called `ignored` are left out.
    """
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    if ignored:
        instructions = _without_attributes_of(ignored, instructions)
    references, attributes, tallies, modules, assigned = own = [set() for _ in Names._fields]  # type: ignore[var-annotated]
    has_text = any(isinstance(c, str) and "%" in c for c in code.co_consts)
    for n, instruction in enumerate(instructions):
        operation, name = instruction.opname, instruction.argval
        if operation.endswith(("_GLOBAL", "_GLOBALS", "LOAD_NAME", "_DEREF")):
            chain = _attributes_read(instructions, n + 1) if operation.startswith("LOAD") else ()
            is_global = not operation.endswith("_DEREF")
            references.add(Reference(name, is_global, chain, _is_a_tally(instructions, n)))
            if operation in ("STORE_DEREF", "DELETE_DEREF"):
                assigned.add(name)
        elif operation.endswith(("_ATTR", "_METHOD", "IMPORT_FROM")):
            (tallies if _is_a_tally(instructions, n) else attributes).add(name)
        elif operation == "IMPORT_NAME":
            modules.add("." * instructions[n - 2].argval + name)
        elif operation.startswith("FORMAT_") or (
            operation == "BINARY_OP" and instruction.argrepr in ("%", "%=") and has_text
        ):
            attributes |= TEXT_METHODS
        elif operation == "MATCH_CLASS":  # a class pattern may read any attribute
            attributes.add("__dict__")
    if not attributes.isdisjoint(("format", "format_map")):  # as in "{0.name}".format(value)
        attributes |= {"__dict__", *TEXT_METHODS}
    if "super" in code.co_names:  # `super().__init__` constructs no new object
        attributes -= CONSTRUCTORS
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return Names(*(frozenset().union(*kind) for kind in zip(own, *inner, strict=True)))


def _without_attributes_of(
    argument: str, instructions: list[dis.Instruction]
) -> list[dis.Instruction]:
    """Drop the attribute loads in `argument.a.b`, unless the code assigns to the argument."""
    if any(i.opname.startswith("STORE") and argument in _as_tuple(i.argval) for i in instructions):
        return instructions
    kept, is_on_argument = [], False
    for i in instructions:
        is_on_argument &= not i.is_jump_target
        if not (is_on_argument and i.opname in ("LOAD_ATTR", "LOAD_METHOD")):
            kept.append(i)
            is_local = i.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
            is_on_argument = is_local and _as_tuple(i.argval)[-1] == argument
    return kept


def _as_tuple(value: object) -> tuple[object, ...]:
    return value if isinstance(value, tuple) else (value,)


def _attributes_read(instructions: Sequence[dis.Instruction], n: int) -> tuple[str, ...]:
    chain = []
    while instructions[n].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        if _is_a_tally(instructions, n):
            break
        chain.append(instructions[n].argval)
        n += 1
    return tuple(chain)


def _is_a_tally(instructions: Sequence[dis.Instruction], n: int) -> bool:
    """Return whether instruction `n` is the `x` of `x.append(...)`, `x += 1` or `x[0] += 1`."""
    if instructions[n].opname.startswith("STORE"):
        earlier = [i for i in instructions[max(0, n - 3) : n] if i.opname != "SWAP"]
        return _adds_one(earlier[-2:])
    following = instructions[n + 1 : n + 8]
    if following and following[0].argval == "append" and following[0].opname != "LOAD_CONST":
        return True
    if following and following[0].opname in _CONSTANT_LOADS:
        is_item = [i.opname for i in following[1:3]] == ["COPY", "COPY"]
        return _adds_one(following[4:6] if is_item else following[:2])
    return False


def _adds_one(pair: Sequence[dis.Instruction]) -> bool:
    is_one = len(pair) == 2 and pair[0].opname in _CONSTANT_LOADS and repr(pair[0].argval) == "1"
    return is_one and pair[1].argrepr == "+="
