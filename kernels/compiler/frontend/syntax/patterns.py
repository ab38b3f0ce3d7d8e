"""The patterns of a `match` statement become a condition and the names that it binds."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TypeAlias

from undertow.kernels.compiler.frontend.lists import new_list
from undertow.kernels.compiler.frontend.symbols import (
    Choice,
    Poison,
    Symbol,
    TraceError,
    select_symbol,
)
from undertow.kernels.compiler.ir.values import FALSE, TRUE, Value

from .equality import compare
from .expressions import ExpressionVisitor

#: Whether a pattern matches, and the symbol for each name that it then binds.
Match: TypeAlias = tuple[Value, dict[str, Symbol]]
_NO_MATCH: Match = FALSE, {}
_MATCH_THEMSELVES = bool, float, int, str, tuple, list, dict


def match_pattern(visitor: ExpressionVisitor, pattern: ast.pattern, subject: Symbol) -> Match:
    """Match a symbol against a pattern."""
    builder = visitor.builder
    if isinstance(subject, Poison):
        raise TraceError(subject.reason)
    if isinstance(subject, Choice):
        sides = [match_pattern(visitor, pattern, s) for s in (subject.if_true, subject.if_false)]
        first, second = subject.condition & sides[0][0], ~subject.condition & sides[1][0]
        return _either((first, sides[0][1]), (second, sides[1][1]))
    match pattern:
        case ast.MatchValue(value=value):
            return builder.to_bool(compare(builder, ast.Eq(), subject, visitor.visit(value))), {}
        case ast.MatchSingleton(value=value):
            is_bool = value is None or visitor.call(isinstance, [subject, bool], {})
            return builder.to_bool(is_bool and compare(builder, ast.Is(), subject, value)), {}
        case ast.MatchAs(pattern=inner, name=name):
            matches, names = match_pattern(visitor, inner, subject) if inner else (TRUE, {})
            return matches, names | ({name: subject} if name else {})
        case ast.MatchOr(patterns=options):
            result = _NO_MATCH
            for option in options:
                result = _either(result, match_pattern(visitor, option, subject))
            return result
        case ast.MatchSequence(patterns=parts):
            return _match_sequence(visitor, parts, subject)
        case ast.MatchClass():
            return _match_class(visitor, pattern, subject)
    raise TraceError("a kernel cannot match a mapping pattern; index the dict")


def _either(first: Match, second: Match) -> Match:
    if FALSE in (first[0], second[0]):
        return second if first[0] is FALSE else first
    names = {name: select_symbol(first[0], s, second[1][name]) for name, s in first[1].items()}
    return first[0] | second[0], names


def _match_all(visitor: ExpressionVisitor, pairs: Sequence[tuple[ast.pattern, Symbol]]) -> Match:
    condition, names = TRUE, dict[str, Symbol]()
    for pattern, subject in pairs:
        matches, more = match_pattern(visitor, pattern, subject)
        condition, names = condition & matches, names | more
    return condition, names


def _match_sequence(visitor: ExpressionVisitor, parts: list[ast.pattern], subject: Symbol) -> Match:
    if not isinstance(subject, tuple | list | range):
        return _NO_MATCH
    items = list(subject)
    for n, part in enumerate(parts):
        if isinstance(part, ast.MatchStar):
            if len(items) < len(parts) - 1:
                return _NO_MATCH
            stop = len(items) - (len(parts) - n - 1)
            items[n:stop] = [new_list(visitor.builder, items[n:stop])]
            parts = [*parts[:n], ast.MatchAs(None, part.name), *parts[n + 1 :]]
    if len(items) != len(parts):
        return _NO_MATCH
    return _match_all(visitor, list(zip(parts, items, strict=True)))


def _match_class(visitor: ExpressionVisitor, pattern: ast.MatchClass, subject: Symbol) -> Match:
    cls = visitor.visit(pattern.cls)
    if not visitor.call(isinstance, [subject, cls], {}, ast.unparse(pattern)):
        return _NO_MATCH
    if cls in _MATCH_THEMSELVES and len(pattern.patterns) == 1 and not pattern.kwd_attrs:
        return match_pattern(visitor, pattern.patterns[0], subject)
    positional = getattr(cls, "__match_args__", ())[: len(pattern.patterns)]
    if len(positional) < len(pattern.patterns):
        raise TraceError(f"`{cls.__name__}` takes only {len(positional)} positional patterns")
    members = [visitor.attribute(subject, name) for name in (*positional, *pattern.kwd_attrs)]
    patterns = [*pattern.patterns, *pattern.kwd_patterns]
    return _match_all(visitor, list(zip(patterns, members, strict=True)))
