"""Turning a kernel, a range and arguments into a launch, and caching what that compiles.

There are two levels of cache. A kernel is traced once for each signature of argument types, and
each trace has a `Plan` for each range, set of layouts and pattern of overlap.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from undertow.kernels.arrays.array import Architecture, Array
from undertow.kernels.arrays.overlap import Aliasing, aliasing, merge_overlapping_buffers
from undertow.kernels.compiler.analysis.indices import Geometry
from undertow.kernels.compiler.frontend.trace import Trace, trace
from undertow.kernels.compiler.ir.nodes import ArrayVar, Function
from undertow.kernels.compiler.passes.pipeline import optimise
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.ranges import OffsetStaticSize, WorkRange
from undertow.kernels.memory.backend import Backend

from .arguments import Arguments
from .fast_path import FastPath, build_fast_path
from .plan import Plan
from .recorder import Launch

_Value = TypeVar("_Value")
_MAX_CACHED = 512
_MAX_FAST_PATHS = 8
# A fast path is built at a plan's third use, and again after this many more slow calls, which is
# about what building one costs.
_FAST_PATH_PERIOD = 50


class Configuration(NamedTuple):
    """Everything that a plan depends on besides the kernel and its arguments."""

    work: WorkRange
    static: bool
    backend: Backend
    workgroup: tuple[int, ...] | None


def _add_to_cache(table: dict[Any, _Value], key: Any, value: _Value) -> _Value:
    if len(table) >= _MAX_CACHED:
        for oldest in list(table)[: _MAX_CACHED // 4]:
            table.pop(oldest, None)
    table[key] = value
    return value


class _Variants:
    """One trace of a kernel, with the plans that have been made from it."""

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
            self.functions[aliases] = optimise(self.trace.function, actual)
        return Plan(self.functions[aliases], geometry, backend)

    def _require_one_dtype_per_group(self, arrays: dict[int, ArrayVar]) -> None:
        for array in arrays.values():
            if array.dtype != (leader := arrays[array.group]).dtype:
                cause = (
                    f"`{leader.name}` and `{array.name}` view the same memory as different types"
                )
                raise ArgumentError(cause, kernel=self.trace.function.name)


_traces: dict[Any, _Variants] = {}
_fast_paths: dict[Any, list[FastPath]] = {}


def cached_fast_paths(
    function: Callable[..., Any], work: WorkRange, *rest: object
) -> list[FastPath]:
    """Return the fast paths for a kernel and a `Configuration`'s parts, to try before `prepare`."""
    cells = (work.size, work.offsets) if type(work) is OffsetStaticSize else work  # a faster hash
    key = id(function.__code__), cells, rest
    fast_paths = _fast_paths.get(key)
    return _add_to_cache(_fast_paths, key, []) if fast_paths is None else fast_paths


def prepare(
    function: Callable[..., Any],
    arch: Architecture,
    configuration: Configuration,
    args: Sequence[Any],
    fast_paths: list[FastPath],
) -> Launch | None:
    """Return the launch for these arguments, or None if the range is empty.

    If the same launch keeps coming, a fast path for it is added to `fast_paths`.
    """
    work, static, backend, workgroup = configuration
    arguments = Arguments()
    key = work.ndim, arguments.describe(function), *map(arguments.describe, args)
    variants = _traces.get(key)
    if variants is None or not variants.trace.captures.still_hold(arguments):
        arguments = Arguments()
        signature = [arguments.describe(value) for value in (function, *args)]
        variants = _Variants(trace(function.__name__, signature, arguments, work.ndim))
        _add_to_cache(_traces, key, variants)
    if not work.count:
        return None

    given: list[Array] = [arguments.arrays[leaf] for leaf in variants.trace.arrays]
    aliases = aliasing(given)
    layouts = tuple([array.layout for array in given])
    plan_key = configuration, aliases, layouts
    if (plan := variants.plans.get(plan_key)) is None:
        plan = variants.new_plan(aliases, Geometry(work, layouts, static, workgroup), backend)
        _add_to_cache(variants.plans, plan_key, plan)
    for n in plan.writes:
        if not given[plan.operands[n].slot].buffer.writable:
            cause = f"`{plan.operands[n].name}` is written, but it is read-only"
            raise ArgumentError(cause, kernel=function.__name__)

    arrays = merge_overlapping_buffers(given, aliases) if aliases else given
    operands = [arrays[operand.slot] for operand in plan.operands]
    try:
        scalars = variants.pack(*[arguments.scalars[leaf] for leaf in variants.trace.scalars])
    except struct.error:
        cause = "an integer argument does not fit in 64 bits; pass it as a float"
        raise ArgumentError(cause, kernel=function.__name__) from None
    plan.preparations += 1
    is_due = plan.preparations % _FAST_PATH_PERIOD == 3 and not aliases
    if is_due and (
        fast_path := build_fast_path(plan, variants.trace, variants.pack, function, args)
    ):
        fast_paths[:] = fast_path, *fast_paths[: _MAX_FAST_PATHS - 1]
    offsets = tuple([array.offset for array in operands])
    return Launch(plan, [array.buffer for array in operands], offsets, scalars, arch)
