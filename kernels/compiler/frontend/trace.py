"""Tracing is the entry point of the front end: it turns a Python function into IR.

Unlike JAX's tracing, it never calls the function. It interprets the function's syntax tree, so that
`if`, `for` and `while` can depend on run-time values.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from undertow.kernels.compiler.ir.nodes import ArrayVar, Function
from undertow.kernels.core.errors import KernelError, Location

from .builder import Builder
from .captures import ArgumentDescriber, Captures, Description, Environment
from .symbols import Scope, TraceError
from .syntax.statements import StatementVisitor


@dataclasses.dataclass(eq=False)
class Trace:
    """A kernel's IR, with what is needed to launch it on other arguments of the same signature.

    Attributes
    ----------
    function : Function
        The IR, before any pass.
    captures : Captures
        What the kernel read besides its arguments. The trace is valid while that is unchanged.
    arrays : dict of int to ArrayVar
        The arrays that the kernel uses, in slot order. The key is an array's position among all
        those that were found in the arguments and the captured values.
    scalars : list of int
        The position of each of `function.scalars` among all the numbers that were found.
    objects : dict of int to object
        The objects whose ids are in the signature, kept alive so that no id is reused.
    """

    function: Function
    captures: Captures
    arrays: dict[int, ArrayVar]
    scalars: list[int]
    objects: dict[int, Any]


def trace(
    name: str, signature: Sequence[Description], arguments: ArgumentDescriber, ndim: int
) -> Trace:
    """Translate a kernel into IR, for a range of `ndim` axes.

    `signature` holds the descriptions that `arguments` gave of the kernel's function and then of
    each argument. Raises `KernelError` if the kernel uses anything outside the kernel language.
    """
    environment = Environment(arguments)
    kernel = environment.symbol(signature[0], name)
    code = arguments.objects[signature[0][1]]
    builder = Builder(ndim, location := Location(code.co_filename, code.co_firstlineno, name))
    names = code.co_varnames[: code.co_argcount]
    args = [
        environment.symbol(description, names[n] if n < len(names) else f"argument {n}")
        for n, description in enumerate(signature[1:])
    ]
    try:
        visitor = StatementVisitor(builder, environment, kernel, Scope({}))
        if visitor.run(args, {}, None) is not None:
            raise TraceError("a kernel cannot return a value; write it to an array")
    except TraceError as error:
        raise KernelError(str(error), builder.location, name) from None
    except RecursionError:
        cause = "its helpers or expressions are nested too deeply; use a loop"
        raise KernelError(cause, builder.location.chain()[0], name) from None

    function = Function(name, builder.items, builder.linear, [], builder.block, location=location)
    function.scalars = [value for value in function.values() if value.op == "scalar"]
    leaves = [scalar.data for scalar in function.scalars]
    return Trace(function, environment.captures, builder.arrays, leaves, arguments.objects)
