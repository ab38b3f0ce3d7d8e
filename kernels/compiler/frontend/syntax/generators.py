"""A reduction of a generator becomes a loop, if it ranges or filters by run-time values.

For example, `sum(a[k] for k in range(n) if a[k] > 0)` is traced as a call of::

    def generator():
        result = 0
        for k in range(n):
            if a[k] > 0:
                result = result + a[k]
        return result
"""

from __future__ import annotations

import ast
import copy
import math
from typing import Any

from undertow.kernels.compiler.frontend.symbols import Symbol, TraceError

# Each reduction's code before the loop, in it and after it. `given` holds the call's other
# argument, if it has one.
_EXTREME = (
    "result, is_first = given[0] if given else 0, True",
    "item = ITEM\nresult = item if is_first else REDUCTION(result, item)\nis_first = False",
    "assert given or not is_first, 'this takes the least or greatest of no items'\nreturn result",
)
TEMPLATES: dict[Any, tuple[str, str, str]] = {
    sum: ("result = given[0] if given else 0", "result = result + ITEM", "return result"),
    math.prod: ("result = given[0] if given else 1", "result = result * ITEM", "return result"),
    any: ("", "if ITEM: return True", "return False"),
    all: ("", "if not ITEM: return False", "return True"),
    min: _EXTREME,
    max: _EXTREME,
}
# A list is made in full, so these may not stop early.
_OF_LISTS: dict[Any, tuple[str, str, str]] = {
    any: ("result = False", "if ITEM: result = True", "return result"),
    all: ("result = True", "if not ITEM: result = False", "return result"),
}
_PRIVATE = "__generator_"  # keeps the templates' variables from hiding the kernel's
_KEYWORDS = {sum: "start", math.prod: "start", min: "default", max: "default"}


class NeedsLoop(TraceError):
    """A comprehension cannot be unrolled. Only a reduction can make a loop of it."""


def is_reduction(function: Symbol, call: ast.Call) -> bool:
    """Return whether a call reduces a comprehension, in a way that `as_loop` can express."""
    return (
        any(function is reduction for reduction in TEMPLATES)
        and bool(call.args)
        and isinstance(call.args[0], ast.GeneratorExp | ast.ListComp)
        and len(call.args) + len(call.keywords) <= (2 if function is sum or call.keywords else 1)
        and all(keyword.arg and keyword.arg == _KEYWORDS.get(function) for keyword in call.keywords)
        and not any(isinstance(node, ast.NamedExpr) for node in ast.walk(call.args[0]))
    )


def as_loop(function: Symbol, generator: ast.GeneratorExp | ast.ListComp) -> ast.FunctionDef:
    """Return a function of the first iterable and the call's other argument that reduces it."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            if node.id == "ITEM":
                return generator.elt
            if node.id == "REDUCTION":
                return ast.copy_location(ast.Constant(function), node)
            node.id = _PRIVATE + node.id
            return node

    def parse(source: str) -> list[Any]:
        tree = ast.parse(source)
        for node in ast.walk(tree):
            ast.copy_location(node, generator)
        return list(Filler().visit(tree).body)

    templates = TEMPLATES | _OF_LISTS if isinstance(generator, ast.ListComp) else TEMPLATES
    before, body, after = map(parse, templates[function])
    for n, clause in reversed([*enumerate(generator.generators)]):
        for test in reversed(clause.ifs):
            body = [ast.copy_location(ast.If(test, body, []), test)]
        # As in Python, the first iterable is evaluated outside the generator's scope.
        iterable = clause.iter if n else parse("iterable")[0].value
        body = [ast.copy_location(ast.For(clause.target, iterable, body, []), generator)]
    definition: ast.FunctionDef = copy.copy(parse("def generator(iterable, *given): pass")[0])
    for argument in ast.walk(definition.args):
        if isinstance(argument, ast.arg):
            argument.arg = _PRIVATE + argument.arg
    definition.body = [*before, *body, *after]
    return definition
