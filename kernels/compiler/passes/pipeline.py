"""The pipeline lists every step from a kernel's source to machine code, in order.

1. `frontend.trace` translates the source into IR. Constants are folded and common subexpressions
   are shared as each value is built, so neither needs a pass.
2. `optimise` runs `PASSES`, once for each way in which the arrays of a launch overlap.
3. For a derivative, `ad.transforms` turns the result into its adjoint or its tangent.
4. `analysis.bounds` and `analysis.races` check it against the range and the array layouts.
5. On the CPU, `staging.Staging` splits it so that neighbouring cells share their fluxes.
6. `backends.common.lowering` turns indices into offsets, and adds the checks that remain.
7. A back end's `codegen` writes LLVM IR or CUDA C, and its `runtime` compiles that.

If `UNDERTOW_VERIFY` is set, `ir.verifier` checks the IR after each of the steps that make any.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from undertow.kernels.compiler.ir.nodes import ArrayVar, Function
from undertow.kernels.compiler.ir.verifier import verified

from .simplify import remove_dead_code, remove_redundant_loads, resolve_aliases

PASSES: list[Callable[[Function], Function]] = [remove_redundant_loads, remove_dead_code]


def optimise(function: Function, aliases: Mapping[int, ArrayVar]) -> Function:
    """Return a freshly traced function after the passes that every kernel goes through.

    `aliases` maps each array slot to the variable that replaces it. Slots that hold the same array
    map to one variable, and arrays that overlap have the same `group`.
    """
    function = verified(resolve_aliases(verified(function, "trace"), aliases), "resolve_aliases")
    for run_pass in PASSES:
        function = verified(run_pass(function), run_pass.__name__)
    return function
