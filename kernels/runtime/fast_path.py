"""Fast paths: generated functions that repeat a launch without going through dispatch.

A fast path tests that the arguments and the captured variables are of the kinds that a plan was
made for, and then calls the compiled kernel directly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from undertow.kernels.arrays.array import Architecture
from undertow.kernels.arrays.overlap import aliasing
from undertow.kernels.compiler.frontend.captures import MISSING
from undertow.kernels.compiler.frontend.trace import Trace
from undertow.kernels.core import structs

from .arguments import Arguments
from .patterns import Pattern, is_array, list_source
from .plan import Plan
from .recorder import Launch, current_recorder
from .timing import current_timer

# It takes the kernel's function, the architecture and the arguments. If they match, it submits the
# launch and returns True. Otherwise it returns None.
FastPath: TypeAlias = Callable[[Any, Architecture, Sequence[Any]], bool | None]


class _KernelPattern(Pattern):
    """A pattern for a kernel's arguments. It meets leaves in the order of `Arguments.describe`."""

    def value(self, name: str, value: Any, captured: bool = False) -> None:
        """Add the tests for one value, which is in the variable `name`."""
        cls = type(value)
        if is_array(value):
            self.array(name, value)
        elif (
            cls is float or isinstance(value, np.floating) or (cls in (int, bool) and not captured)
        ):
            self.number(name, value)
        elif value is None or cls in (str, int, bool):
            self.require_type(name, value)
            self.require(f"{name} == {self.constant(value)}")
        elif structs.parts(value) is not None:
            for member in self.members(name, value):
                self.value(*member, captured)
        else:
            self._by_description(name, value, captured)

    def _by_description(self, name: str, value: Any, captured: bool) -> None:
        """Test any other kind of value by describing it again at each call."""
        found = Arguments()
        description = found.describe(value, captured)
        self.constant(found.objects)  # the ids in the description must stay theirs
        if type(value) is FunctionType and description[0] == "function" and not description[-1]:
            self.require_type(name, value)
            self.require(
                f"{name}.__code__ is {self.constant(value.__code__)} "
                f"and {name}.__globals__ is {self.constant(value.__globals__)} "
                f"and not ({name}.__defaults__ or {name}.__kwdefaults__ or {name}.__closure__)"
            )
            return
        again = self.let(f"{self.constant(Arguments)}()")
        self.require(f"{again}.describe({name}, {captured}) == {self.constant(description)}")
        for n, array in enumerate(found.arrays):
            self.arrays.append(self.let(f"{again}.arrays[{n}]"))
            self.require(f"{self.arrays[-1]}.layout is {self.constant(array.layout)}")
        self.numbers += [f"{again}.scalars[{n}]" for n in range(len(found.scalars))]

    def captures(self, trace: Trace) -> None:
        """Add the tests for the globals and attributes that the kernel reads."""
        constant, missing = self.constant, self.constant(MISSING)
        for namespace, name, value in trace.captures.globals:
            self.require(f"{constant(namespace)}.get({name!r}, {missing}) is {constant(value)}")
        for holder, name, value in trace.captures.attributes:
            found = f"getattr({constant(holder)}, {name!r}, {missing})"
            if type(holder) is FunctionType and name in vars(FunctionType):  # it cannot be missing
                found = f"{constant(holder)}.{name}"
            self.require(f"{found} is {constant(value)}")
        for reader, holder, name, _ in trace.captures.data:
            read = self.let(f"{constant(reader)}({constant(holder)}, {name!r})")
            self.value(read, reader(holder, name), True)


def build_fast_path(
    plan: Plan, trace: Trace, pack: Callable[..., bytes], function: Any, args: Sequence[Any]
) -> FastPath | None:
    """Build the fast path for arguments like these, of which no two overlap."""
    pattern = _KernelPattern()
    try:
        pattern.value("function", function)
        pattern.value("args", args)
        pattern.captures(trace)
    except RecursionError:
        return None
    given = [pattern.arrays[leaf] for leaf in trace.arrays]
    buffers = [pattern.let(f"{name}.buffer") for name in given]
    if len(given) > 1:
        tags = ", ".join(f"{name}.tag" for name in buffers)
        borrowed = " or ".join(f"{name}.borrowed" for name in buffers)
        pattern.require(
            f"len({{{tags}}}) == {len(given)} and not ({borrowed}) "
            f"or not {pattern.constant(aliasing)}({list_source(given)})"
        )
    slots = [operand.slot for operand in plan.operands]
    for n in plan.writes:
        pattern.require(f"{buffers[slots[n]]}.writable")
    numbers = [pattern.numbers[leaf] for leaf in trace.scalars]
    for name, scalar in zip(numbers, trace.function.scalars, strict=True):
        if not scalar.type.is_float:
            pattern.require(f"-2**63 <= {name} < 2**63")
    scalars = pattern.let(f"{pattern.constant(pack)}({', '.join(numbers)})")
    operands = [(buffers[slot], f"{given[slot]}.offset") for slot in slots]
    return _finish_with_launch(pattern, plan, operands, scalars)


def _finish_with_launch(
    pattern: Pattern, plan: Plan, operands: list[tuple[str, str]], scalars: str
) -> FastPath:
    """Finish the function. It inlines `Launch.submit` if nothing must be recorded or moved."""
    buffers, offsets = [b for b, _ in operands], "".join(f"{o}, " for _, o in operands)
    fields = pattern.constant(plan), list_source(buffers), f"({offsets})", scalars, "arch"
    recorder = pattern.let(f"{pattern.constant(current_recorder)}()")
    key = f"({fields[0]}, arch.threads, {offsets}{', '.join(buffers)})"  # as `Launch.key`
    pattern.do(f"if {recorder} and {recorder}.launch_again({key}, {scalars}): return True")
    needs_submit = [recorder, f"{pattern.constant(current_timer)}()"]
    needs_submit += [f"{b}.owner" for b in buffers]
    needs_submit += [f"{b}.backend is not {pattern.constant(plan.backend)}" for b in buffers]
    submit = f"{pattern.named_tuple(Launch, fields)}.submit()"
    pattern.do(f"if {' or '.join(needs_submit)}: {submit}; return True")
    for n in plan.writes:
        (buffer, offset), layout = operands[n], plan.layouts[n]
        pattern.do(f"{buffer}.before_write({offset} + {layout.start}, {offset} + {layout.stop})")
    addresses = list_source(f"{buffer}.address + {offset}" for buffer, offset in operands)
    pattern.do(f"{pattern.constant(plan.executable.run)}({addresses}, {scalars}, arch.threads)")
    return pattern.function("function, arch, args", "True")
