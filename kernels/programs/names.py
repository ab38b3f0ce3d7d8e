"""The names that a piece of compiled Python depends on."""

from __future__ import annotations

import dis
import functools
import itertools
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple

# With any of these, code can reach an attribute that it does not name.
_REFLECTION = frozenset("getattr vars fields asdict astuple replace attrgetter __dict__".split())
_ON_THE_WAY_TO_A_SUM = frozenset({"LOAD_CONST", "LOAD_SMALL_INT", "COPY", "BINARY_SUBSCR"})


class Names(NamedTuple):
    globals: frozenset[str]
    cells: frozenset[str]
    attributes: frozenset[str]
    modules: frozenset[str]

    @property
    def are_incomplete(self) -> bool:
        return not _REFLECTION.isdisjoint(self.globals | self.attributes)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """Those of some code and the code inside it, less any that it only keeps a tally in."""
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    used = [
        (instruction.opname, instruction.argval)
        for n, instruction in enumerate(instructions)
        if isinstance(instruction.argval, str) and not _is_a_tally(instructions, n)
    ]

    def ending(*suffixes: str) -> set[str]:
        return {name for operation, name in used if operation.endswith(suffixes)}

    own = (
        ending("_GLOBAL", "LOAD_NAME"),
        ending("_DEREF"),
        ending("_ATTR", "_METHOD", "IMPORT_FROM"),
        ending("IMPORT_NAME"),
    )
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return Names(*(frozenset().union(*kind) for kind in zip(own, *inner, strict=True)))


def _is_a_tally(instructions: Sequence[dis.Instruction], n: int) -> bool:
    """Whether this is the `x` of `x.append(...)`, `x += 1` or `x[0] += 1`."""
    if instructions[n].opname.startswith("STORE"):
        earlier = [i for i in instructions[max(0, n - 3) : n] if i.opname != "SWAP"]
        return _adds_one(earlier[-2:])
    following = instructions[n + 1 : n + 8]
    if following and following[0].argval == "append" and following[0].opname != "LOAD_CONST":
        return True
    steps = list(
        itertools.takewhile(
            lambda i: i.opname in _ON_THE_WAY_TO_A_SUM or i.argrepr == "[]", following
        )
    )
    return bool(steps) and _adds_one(following[len(steps) - 1 : len(steps) + 1])


def _adds_one(pair: Sequence[dis.Instruction]) -> bool:
    return len(pair) == 2 and repr(pair[0].argval) == "1" and pair[1].argrepr == "+="
