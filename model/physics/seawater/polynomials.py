"""Evaluating the polynomials of which the accurate equations of state are made."""

from __future__ import annotations

from typing import Any

from undertow.model.core.types import Number


def polynomial(coefficients: Any, x: Number, *others: Number) -> Number:
    """Evaluate a polynomial by Horner's rule. Its coefficients start with the constant term.

    With more variables, each coefficient is itself a polynomial in the `others`.
    """
    result = None
    for coefficient in reversed(coefficients):
        term = polynomial(coefficient, *others) if others else coefficient
        result = term if result is None else result * x + term
    return result
