"""The pipeline lists the passes that every kernel goes through, in order."""

from __future__ import annotations

from collections.abc import Mapping

from undertow.kernels.compiler.ir.nodes import ArrayVar, Function

from .simplify import remove_dead_code, remove_redundant_loads


def optimise(function: Function, aliases: Mapping[int, ArrayVar]) -> Function:
    """Return a freshly traced function after the passes that every kernel goes through.

    `aliases` maps each array slot to the variable that replaces it. Slots that hold the same array
    map to one variable, and arrays that overlap have the same `group`.

    Constant folding and the elimination of common subexpressions need no pass, because they happen
    as each value is built. Staging is not here because it depends on the range, the array layouts
    and the back end: the CPU back end applies `staging.Staging` when it builds an executable, and
    the CUDA back end does not stage.
    """
    function = remove_redundant_loads(function, aliases)
    function = remove_dead_code(function)
    return function
