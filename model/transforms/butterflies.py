"""Short discrete Fourier transforms in the kernel language, which unroll into straight-line code.

A complex number is a pair of its real and imaginary parts, or None if it is known to be zero.
Lengths and angles are constants of the kernel, so multiplications by 0, 1 and `i` cost nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

Complex: TypeAlias = Any


def plus(a: Complex, b: Complex) -> Complex:
    """Return the sum of two complex numbers."""
    if a is None:
        return b
    return a if b is None else (a[0] + b[0], a[1] + b[1])


def times(a: Complex, b: Complex) -> Complex:
    """Return the product of two complex numbers, neither of which is None."""
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _minus(a: Complex, b: Complex) -> Complex:
    if b is None:
        return a
    return (-b[0], -b[1]) if a is None else (a[0] - b[0], a[1] - b[1])


def _scaled(a: Complex, factor: float) -> Complex:
    return None if a is None else (a[0] * factor, a[1] * factor)


def _rotated(a: Complex, turns: int, n: int) -> Complex:
    """Return `a * exp(2 pi i turns / n)`."""
    if a is None:
        return None
    quarters, rest = divmod(4 * (turns % n), n)
    x, y = (a, (-a[1], a[0]), (-a[0], -a[1]), (a[1], -a[0]))[quarters]
    if rest == 0:
        return x, y
    if 2 * rest == n:
        return _scaled((x - y, x + y), math.sqrt(0.5))
    return times((x, y), (math.cos(math.pi / 2 * rest / n), math.sin(math.pi / 2 * rest / n)))


def _butterfly(x: Sequence[Complex], sign: int) -> Sequence[Complex]:
    """Return the transform of 2, 3 or 5 numbers."""
    n = len(x)
    if n == 2:
        return plus(x[0], x[1]), _minus(x[0], x[1])
    out = [x[0]] * n
    for k in range(1, n // 2 + 1):
        even, odd = x[0], None
        for r in range(1, n // 2 + 1):
            angle = 2 * math.pi * r * k / n
            even = plus(even, _scaled(plus(x[r], x[n - r]), math.cos(angle)))
            odd = plus(odd, _scaled(_minus(x[r], x[n - r]), math.sin(angle)))
        odd = _rotated(odd, sign, 4)
        out[0] = plus(out[0], plus(x[k], x[n - k]))
        out[k], out[n - k] = plus(even, odd), _minus(even, odd)
    return out


def dft(x: Sequence[Complex], sign: int) -> Sequence[Complex]:
    """Return `sum(x[r] * exp(sign * 2 pi i r k / n))` for each `k`, by Cooley and Tukey's method.

    The length `n` of `x` has no prime factor above 5.
    """
    n = len(x)
    if n == 1:
        return x
    radix = 2 if n % 2 == 0 else 3 if n % 3 == 0 else 5
    parts, length = [dft(x[r::radix], sign) for r in range(radix)], n // radix
    columns = [
        _butterfly([_rotated(parts[r][k], sign * r * k, n) for r in range(radix)], sign)
        for k in range(length)
    ]
    return [columns[k % length][k // length] for k in range(n)]
