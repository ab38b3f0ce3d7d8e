"""Looking at cotangents during the reverse sweep, without changing them."""

from __future__ import annotations

from collections.abc import Callable

from undertow.ad.runtime.context import Differentiation
from undertow.ad.runtime.shadows import Shadows
from undertow.ad.runtime.tape import Tape
from undertow.ad.runtime.trees import arrays_in
from undertow.kernels.extend import ArrayTree, recording

from .entries import Operands, RuleAdjointEntry


def observe_cotangents(callback: Callable[[ArrayTree], None], tree: ArrayTree) -> None:
    """Have the reverse sweep call `callback` when it comes back to this point.

    The callback gets `tree` with the cotangent of each float array, which it must copy to keep. The
    arrays become active, so that they have cotangents. Outside reverse mode this does nothing.
    """
    if not isinstance(tape := Differentiation.current(), Tape):
        return
    for array in arrays_in(tree):
        tape.claim(array.buffer)
    operands = Operands(tree)

    def report(_: object, shadows: Shadows) -> None:
        with recording(None):
            callback(operands.on([shadows[array.buffer.tag] for array in operands.arrays]))

    with tape.recording(RuleAdjointEntry([], report), []):
        pass
