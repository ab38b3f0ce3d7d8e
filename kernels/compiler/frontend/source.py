"""A function's syntax tree is read from its source, which must be the code Python would run.

A file can be edited after it was imported. The source is therefore compiled again, and its bytecode
is compared with the function's own.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import inspect
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any, TypeAlias

from .symbols import TraceError

FunctionNode: TypeAlias = ast.FunctionDef | ast.Lambda
_FunctionKey: TypeAlias = tuple[str, int]  # a function's name and first line

# A notebook compiles each statement alone, which changes how a call loads its function.
_IGNORED_OPCODES = {"EXTENDED_ARG", "NOP", "PUSH_NULL", "NOT_TAKEN"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


def find_definition(code: CodeType, namespace: dict[str, Any]) -> FunctionNode:
    """Return the syntax tree of the function that has this code and these globals.

    Raises `TraceError` if there is no source, or if the source does not match the code.
    """
    file, text = code.co_filename, _source_text(code, namespace)
    node = _find_in_source(code, file, text) if text else _find_in_cell_magics(code)
    if node is None and (entry := linecache.cache.get(file)) and entry[1:2] != (None,):
        del linecache.cache[file]  # The file may have been edited and reloaded since.
        text = _source_text(code, namespace)
        node = _find_in_source(code, file, text)
    if node is not None:
        return node
    if not text:
        raise TraceError(
            f"Python keeps no source for `{code.co_name}`, which was defined in {file}; "
            "define kernels and their helpers in a file, in IPython, in a notebook, or at the "
            "prompt of Python 3.13 or later"
        )
    raise TraceError(
        f"the source of `{code.co_name}` in {file} is not the code that was imported; "
        "reload the module or restart Python"
    )


def _source_text(code: CodeType, namespace: dict[str, Any]) -> str:
    """Return the whole text in which a function was defined, or "" if Python has not kept it."""
    if lines := linecache.getlines(code.co_filename, namespace):
        return "".join(lines)
    # Only `inspect` knows where each release of Python keeps what was typed at its prompt.
    function = FunctionType(code, namespace, closure=tuple(CellType() for _ in code.co_freevars))
    with contextlib.suppress(OSError):
        return "".join(inspect.findsource(function)[0])
    return ""


def _find_in_cell_magics(code: CodeType) -> FunctionNode | None:
    """Find a function that IPython compiled from the body of a cell magic, such as `%%time`.

    IPython keeps no source under the name that such code has. It does keep the whole cell, as a
    call of `run_cell_magic` whose last argument is the body.
    """
    ipython = sys.modules.get("IPython")
    if (shell := ipython and ipython.get_ipython()) is None:
        return None
    for entry in reversed([*linecache.cache.values()]):
        cell = "".join(entry[2]) if len(entry) == 4 else ""
        while cell.startswith("get_ipython().run_cell_magic("):
            call: Any = ast.parse(cell, mode="eval").body
            cell = shell.transform_cell(ast.literal_eval(call.args[-1]))
            if node := _find_in_source(code, code.co_filename, cell, must_compare=True):
                return node
    return None


@lru_cache(maxsize=2048)
def _find_in_source(
    code: CodeType, file: str, text: str, must_compare: bool = False
) -> FunctionNode | None:
    nodes, codes = _parse(text, file)
    candidates = nodes.get((code.co_name, code.co_firstlineno), [])
    # Several lambdas can share a line; take the innermost whose body spans all of this code.
    spans = [p for p in code.co_positions() if None not in p and p[2:] != (0, 0)]
    if len(candidates) > 1:
        candidates = [
            node for node in candidates if all(_contains_span(node, span) for span in spans)
        ]
    if not candidates:
        return None
    node = candidates[-1]
    # Test runners rewrite the code of `assert`, so a function that has one cannot be compared.
    if not must_compare and any(isinstance(child, ast.Assert) for child in ast.walk(node)):
        return node
    recompiled = codes.get((code.co_name, code.co_firstlineno), [])
    return node if _fingerprint(code) in map(_fingerprint, recompiled) else None


def _contains_span(node: FunctionNode, span: Any) -> bool:
    body: Any = node.body if isinstance(node, ast.Lambda) else node
    line, end_line, column, end_column = span
    starts_inside = (body.lineno, body.col_offset) <= (line, column)
    return bool(starts_inside and (end_line, end_column) <= (body.end_lineno, body.end_col_offset))


@lru_cache(maxsize=64)
def _parse(
    text: str, file: str
) -> tuple[dict[_FunctionKey, list[FunctionNode]], dict[_FunctionKey, list[CodeType]]]:
    """Return the syntax trees and the code of a file's functions, by name and first line."""
    nodes: dict[_FunctionKey, list[FunctionNode]] = {}
    codes: dict[_FunctionKey, list[CodeType]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            module = compile(tree, file, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return nodes, codes
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            nodes.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first_line = min([node.lineno, *(d.lineno for d in node.decorator_list)])
            nodes.setdefault((node.name, first_line), []).append(node)
    for code in _nested_code(module):
        codes.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return nodes, codes


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)


def _fingerprint(code: CodeType) -> list[Any]:
    """Summarise bytecode, leaving out the details that depend on how it was compiled."""
    fingerprint: list[Any] = [code.co_varnames]
    for instruction in dis.get_instructions(code):
        name, operand = instruction.opname.replace("METHOD", "ATTR"), instruction.argval
        if isinstance(operand, CodeType):
            fingerprint.append(_fingerprint(operand))
        elif name not in _IGNORED_OPCODES:
            exact = operand if isinstance(operand, frozenset) else repr(operand)
            fingerprint.append((name, None if instruction.opcode in _JUMPS else exact))
    return fingerprint
