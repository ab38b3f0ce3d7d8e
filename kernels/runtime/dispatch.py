"""From a kernel, a range and arguments to a launch, compiling only what has not been seen."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from undertow.kernels.arrays.architectures import Architecture
from undertow.kernels.arrays.array import Array
from undertow.kernels.arrays.overlap import Aliasing, aliasing, on_shared_buffers
from undertow.kernels.compiler.analysis.indices import Geometry
from undertow.kernels.compiler.frontend.trace import Trace, trace
from undertow.kernels.compiler.ir.nodes import ArrayVar, Function
from undertow.kernels.compiler.passes.simplify import number_loads, remove_dead_code
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.ranges import WorkRange
from undertow.kernels.memory.backend import Backend

from .arguments import Arguments
from .fast_path import Shortcut, shortcut_to
from .plan import Launch, Plan

_Value = TypeVar("_Value")
_MOST_CACHED = 512
_MOST_SHORTCUTS = 8
_USES_TO_REPAY_A_SHORTCUT = 50


class Configuration(NamedTuple):
    """What a plan depends on, besides the kernel and its arguments."""

    work: WorkRange
    static: bool
    backend: Backend
    workgroup: tuple[int, ...] | None


def _remember(table: dict[Any, _Value], key: Any, value: _Value) -> _Value:
    if len(table) >= _MOST_CACHED:
        for oldest in list(table)[: _MOST_CACHED // 4]:
            table.pop(oldest, None)
    table[key] = value
    return value


class _Variants:
    """The plans of one trace."""

    def __init__(self, traced: Trace) -> None:
        self.trace = traced
        self.pack = struct.Struct(
            "".join("d" if s.type.is_float else "q" for s in traced.function.scalars)
        ).pack
        self.functions: dict[Aliasing | None, Function] = {}
        self.plans: dict[Any, Plan] = {}

    def new_plan(self, aliases: Aliasing | None, geometry: Geometry, backend: Backend) -> Plan:
        if aliases not in self.functions:
            variables = list(self.trace.arrays.values())
            pairs = aliases or [(slot, slot) for slot in range(len(variables))]
            actual = {n: replace(variables[same], group=g) for n, (same, g) in enumerate(pairs)}
            self._require_one_dtype_per_group(actual)
            self.functions[aliases] = remove_dead_code(number_loads(self.trace.function, actual))
        return Plan(self.functions[aliases], geometry, backend)

    def _require_one_dtype_per_group(self, arrays: dict[int, ArrayVar]) -> None:
        for array in arrays.values():
            if array.dtype != (leader := arrays[array.group]).dtype:
                cause = (
                    f"`{leader.name}` and `{array.name}` view the same memory as different types"
                )
                raise ArgumentError(cause, kernel=self.trace.function.name)


_traces: dict[Any, _Variants] = {}
_shortcuts: dict[Any, list[Shortcut]] = {}


def shortcuts(function: Callable[..., Any], configuration: Configuration) -> list[Shortcut]:
    """Those to try before `prepare`."""
    key = id(function.__code__), configuration
    known = _shortcuts.get(key)
    return _remember(_shortcuts, key, []) if known is None else known


def prepare(
    function: Callable[..., Any],
    arch: Architecture,
    configuration: Configuration,
    args: Sequence[Any],
    known: list[Shortcut],
) -> Launch | None:
    """None if the range is empty. A launch that keeps coming is added to the `known` ones."""
    work, static, backend, workgroup = configuration
    arguments = Arguments()
    key = work.ndim, arguments.describe(function), *map(arguments.describe, args)
    variants = _traces.get(key)
    if variants is None or not variants.trace.captures.still_hold(arguments):
        arguments = Arguments()
        signature = [arguments.describe(value) for value in (function, *args)]
        variants = _Variants(trace(function.__name__, signature, arguments, work.ndim))
        _remember(_traces, key, variants)
    if not work.count:
        return None

    given: list[Array] = [arguments.arrays[leaf] for leaf in variants.trace.arrays]
    aliases = aliasing(given)
    layouts = tuple([array.layout for array in given])
    plan_key = configuration, aliases, layouts
    if (plan := variants.plans.get(plan_key)) is None:
        plan = variants.new_plan(aliases, Geometry(work, layouts, static, workgroup), backend)
        _remember(variants.plans, plan_key, plan)
    for n in plan.writes:
        if not given[plan.operands[n].slot].buffer.writable:
            cause = f"`{plan.operands[n].name}` is written, but it is read-only"
            raise ArgumentError(cause, kernel=function.__name__)

    arrays = on_shared_buffers(given, aliases) if aliases else given
    operands = [arrays[operand.slot] for operand in plan.operands]
    try:
        scalars = variants.pack(*[arguments.scalars[leaf] for leaf in variants.trace.scalars])
    except struct.error:
        cause = "an integer argument does not fit in 64 bits; pass it as a float"
        raise ArgumentError(cause, kernel=function.__name__) from None
    plan.preparations += 1
    is_due = plan.preparations % _USES_TO_REPAY_A_SHORTCUT == 3 and not aliases
    if is_due and (shortcut := shortcut_to(plan, variants.trace, variants.pack, function, args)):
        known[:] = shortcut, *known[: _MOST_SHORTCUTS - 1]
    offsets = tuple([array.offset for array in operands])
    return Launch(plan, [array.buffer for array in operands], offsets, scalars, arch)
