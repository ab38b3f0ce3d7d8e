"""From a Python function and the description of its arguments to IR."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from undertow.kernels.compiler.ir.nodes import ArrayVar, Function
from undertow.kernels.core.errors import KernelError, Location
from undertow.kernels.runtime.arguments import Arguments

from .builder import Builder
from .captures import Captures, Environment
from .statements import FunctionReader
from .symbols import Refusal, Scope


@dataclasses.dataclass(eq=False)
class Trace:
    """A kernel as IR, and where its parameters are among the leaves of `Arguments`."""

    function: Function
    captures: Captures
    arrays: dict[int, ArrayVar]
    scalars: list[int]
    objects: dict[int, Any]  # held so that the ids in the signature stay theirs


def trace(name: str, signature: Sequence[Any], arguments: Arguments, ndim: int) -> Trace:
    """`signature` describes the kernel's function, and then each argument."""
    outside = Environment(arguments)
    kernel = outside.symbol(signature[0], name)
    code = arguments.objects[signature[0][1]]
    builder = Builder(ndim, Location(code.co_filename, code.co_firstlineno, name))
    names = code.co_varnames[: code.co_argcount]
    args = [
        outside.symbol(description, names[n] if n < len(names) else f"argument {n}")
        for n, description in enumerate(signature[1:])
    ]
    try:
        if FunctionReader(builder, outside, kernel, Scope({})).run(args, {}, None) is not None:
            raise Refusal("a kernel cannot return a value; write it to an array")
    except Refusal as refusal:
        raise KernelError(str(refusal), builder.location, name) from None
    except RecursionError:
        cause = "its helpers or expressions are nested too deeply; use a loop"
        raise KernelError(cause, builder.location.chain()[0], name) from None

    function = Function(name, builder.items, builder.linear, [], builder.block)
    function.scalars = [value for value in function.values() if value.op == "scalar"]
    leaves = [scalar.data for scalar in function.scalars]
    return Trace(function, outside.captures, builder.arrays, leaves, arguments.objects)
