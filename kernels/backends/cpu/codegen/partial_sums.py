"""The function that adds up the copies of an array which a launch's tiles have added to."""

from __future__ import annotations

from functools import cache

from undertow.kernels.backends.common.checks import NO_FAULT

from .emit import HEADER
from .llvm.builder import Builder, Operand, literal
from .llvm.operations import add, is_nonzero

_WIDTH = 8


@cache
def sum_of_parts(element: str) -> str:
    """Return its LLVM IR. The words are the target, the parts, their length and their count."""
    b, words = Builder(), Operand("%words", "ptr")
    target, parts, cells, count = (
        b.load(b.offset(words, "i64", literal(n)), kind)
        for n, kind in enumerate(("ptr", "ptr", "i64", "i64"))
    )
    zero, one, middle = literal(0), literal(1), b.binary("and", cells, literal(-_WIDTH))
    with b.loop(one, count, one) as part:
        others = b.offset(parts, element, b.binary("mul", part.counter, cells))
        for width, start, stop in ((_WIDTH, zero, middle), (1, middle, cells)):
            with b.loop(start, stop, literal(width)) as cell:
                first, other = (b.offset(p, element, cell.counter) for p in (parts, others))
                b.store(first, add(b, b.load(first, element, width), b.load(other, element, width)))
    with b.loop(zero, cells, one) as cell:
        total = b.load(b.offset(parts, element, cell.counter), element)
        # The cells between those of a strided array are not the launch's to touch.
        with b.when(is_nonzero(b, total)):
            address = b.offset(target, element, cell.counter)
            b.store(address, add(b, b.load(address, element), total))
    b.do(f"ret {literal(NO_FAULT)}")
    return b.module(HEADER)
