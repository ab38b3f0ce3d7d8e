"""The kernel language has Python's meaning, so Python running the same function is the answer."""

import enum
import functools
import math
from collections import namedtuple
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from undertow.kernels import KernelError, index, kernel

Flux = namedtuple("Flux", "left right")
WEIGHTS = (0.25, 0.5, 0.25)
GAINS = [1.0, 2.0]


@kernel
def evaluate(out, f, x, *args):
    i = index()
    out[i] = f(x[i], i - 3, *args)


def rounding(x, n):
    return n // 2 + n % 3 + (-n) // -4 + x // 0.7 + x % -0.7 + int(x) + n**2 + (n & 5) + abs(n)


def logic(x, n):
    return (
        (n and x)
        + (n or 7)
        + (-1 < n <= 2)
        + (not x > 0)
        + (n in (1, -2))
        + (n != 0 and 6 // n > 2)
    )


def early_exits(x, n):
    total = 0
    for k in range(n, 12, 2):
        if k == 3:
            continue
        m = 0
        while True:
            m += 1
            if m > k:
                break
            if total > 20:
                return -total
            total += x * x
    return total + k


def unrolled(x, n):
    for k, w in enumerate(WEIGHTS):
        if k == n:
            break
        x += w
    else:
        x = -x
    return x + sum(w * x**k for k, w in zip(range(3), WEIGHTS, strict=True)) + WEIGHTS[n % 3 - 1]


def scaled(factor):
    def scale(x, *, offset=1.0):
        return factor * x + offset

    return scale


def higher_order(x, n):
    f = scaled(x) if n > 0 else functools.partial(scaled(2), offset=n)
    flux = Flux(right=f(1.5), left=(lambda y: y - n)(x))
    for _ in range(n):
        flux = Flux(flux.right, flux.left + flux.right)
    first, *rest = (*flux, 3)
    return first - rest[0] * len(rest)


def factorial(m):
    return 1 if m == 0 else m * factorial(m - 1)


def assigned_on_one_path(x, n):
    if n > 0:
        y = x * factorial(4)
    return y if n > 1 else math.pi


def first_above(x, n):
    for k in range(n):
        if k > x:
            return Flux(k, x)
    return None


def found_or_not(x, n):
    found = first_above(x, n)
    return -1 if found is None else sum(found._replace(right=2 * x))


class Cell(enum.IntEnum):
    LAND = 0
    SEA = 1


class Vector(NamedTuple):
    a: float
    b: float

    def __add__(self, other):
        return Vector(self.a + other.a if self.a > 0 else 0.0, self.b + other.b)


def objects(x, n):
    kind = Cell.SEA if n > 0 else Cell.LAND
    tests = (
        n == Cell.SEA,
        kind is Cell.SEA,
        n in {0, 2},
        "xy" in "xyz",
        (1, n) == [1, n],
        not range(n),
    )
    return sum(2**k * test for k, test in enumerate(tests)) + (Vector(x, 1) + Vector(2, n)).a


def reductions(x, n):
    k = 5  # a generator's variable is its own
    return (
        sum(x**k for k in range(n))
        + sum((k * m for k in range(k) for m in range(n) if m > x), x)
        + sum([w for w in WEIGHTS if w > x], start=k)
        + math.prod(sum(x for _ in range(m)) for m in range(1, n))
        + max((k * x for k in range(n)), default=-7)
        + min(abs(k - x) for k in range(n + 4))
        + any(WEIGHTS[k] > 0.3 for k in range(n))  # it stops before an index that is too large
        + 2 * all(k < x for k in range(n))
    )


def bump(values, k):
    values[k] += 1


def local_lists(x, n):
    counts, terms = [0] * 4, []
    alias = counts
    for k in range(n + 9):
        if k % 3:
            bump(alias, k % 4 - 2)
        for _ in range(n):
            counts[0] = counts[1] * x
        if k > 10:
            break
    for k, w in enumerate(WEIGHTS):
        terms.append(w * counts[k])
    terms += [x]
    for k, term in enumerate(terms):
        terms[k] = term + k
    for k in range(n):
        fresh = [x, k]
        fresh[k % 2] *= 2
        terms[-1] -= sum(fresh)
    table = [[0.0] * 2 for _ in range(2)]
    if x > 0:
        table[1][n % 2] = x
    return sum(terms) + terms[n % 4] + 10 * table[1][0] + table[0][0] + counts[3]


def matching(x, n):
    match n:
        case 0 | -1:
            y = x
        case Cell.SEA:
            y = 10
        case m if m * x > 4:
            y = m
        case _:
            y = -1
    match Flux(x, n) if n > 0 else (x, n, 3) if n < -1 else None:
        case Flux(left, right=2):
            y += left
        case (first, *rest) if first < -2:
            y += rest[-1]
        case [_, int(b)] | [_, b, _]:
            return y * b
        case None:
            y += 100
    match x > 0, n:
        case True, 1 as one:
            y += 1000 * one
    return y


TABLE = np.array([-2.0, -0.5, 0.0, 1.0, 2.6]), np.array([1.0, 3.0, -1.0, 0.5, 4.0])


def tables(x, n):
    return (
        np.interp(x, *TABLE)
        + np.interp(n, (-1, 0, 2), [x, 5, 1], left=-9, right=x)
        + np.interp(x, [0.3], [2])
    )


def gammas(x, n):
    return math.gamma(abs(n) + 1) + math.lgamma(1 + n % 2) + math.gamma(4)


class Upwind:
    def flux(self, u):
        return max(u, 0)


@dataclass
class Physics:
    scheme: object
    table: dict
    mode: str = "on"
    extra: object = None

    @property
    def gain(self):
        return self.table["gains"][1] * self.table["field"][0]


def structs(x, n, p):
    return p.gain * p.scheme.flux(x) if p.mode == "on" and p.extra is None else 0


def shared_lists(x, n):
    row, calls = 2 * [x], [0]
    rows = [row, row.copy()]
    rows[0] += [1.0]
    rows[1].extend(2 * item for item in row)
    _, *rest = row
    rest[n % 2] = 7.0

    def is_odd(k):
        calls[0] += 1
        return k % 2

    found = any([is_odd(k) for k in range(n)]) + 2 * all(is_odd(k) for k in range(n))  # noqa: C419
    return sum(row) + 2 * sum(rows[1]) + 3 * sum(rest) + 10 * calls[0] + found


def small_matrix(x, n):
    cube = [[[0.0] * 2 for _ in range(3)] for _ in range(2)]
    for k in range(n + 6):
        cube[k % 2][k % 3][n % 2] += x + cube[n % 2][-1][k % 2]
    return sum((j + 3 * k + 1) * sum(cube[k][j]) for k in range(2) for j in range(3))


def returns_before_an_inner_loop(x, n):
    for k in range(n):
        if k == 2:
            return x
        for j in range(n, 3):
            x += j
    return -x


def table_with_a_gap(x, n):
    return np.interp(n, (-2, 0, 1, 3), (x, 2 * x, math.nan, 5.0))


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (f, ())
        for f in (
            rounding,
            logic,
            early_exits,
            unrolled,
            higher_order,
            assigned_on_one_path,
            found_or_not,
            objects,
            reductions,
            local_lists,
            matching,
            tables,
            gammas,
            shared_lists,
            small_matrix,
            returns_before_an_inner_loop,
            table_with_a_gap,
        )
    ]
    + [(structs, (Physics(Upwind(), {"gains": [1, 2.5], "field": np.array([3], np.int32)}),))],
)
def test_same_as_python(arch, f, args):
    x, out = np.linspace(-2.1, 2.6, 8), np.zeros(8)
    evaluate(arch)(out, f, x, *args, ndrange=8)
    np.testing.assert_allclose(out, [f(x[i], i - 3, *args) for i in range(8)], rtol=1e-15)


def one(arch, f, x, *args):
    evaluate(arch)(out := np.zeros(1), f, np.array([x]), *args, ndrange=1)
    return out[0]


def test_a_numba_function_is_a_helper(arch):
    import numba

    inner = numba.njit(cache=False)(lambda x: math.exp(x) if x < 0 else 1 + x)

    @numba.njit("float64(float64, int64)")
    def outer(x, n):
        return inner(x) * n

    assert one(arch, outer, -0.5) == pytest.approx(outer(-0.5, -3), rel=1e-15)
    assert one(arch, lambda x, n: outer(x, 2), 0.5) == 3


def test_float32_stays_float32(arch):
    big = np.float32(2**24)
    assert one(arch, lambda x, n: (x + 1.0) - x, big) == 0
    assert one(arch, lambda x, n, k: (x + k) - x + ((x + n / -3) - x), big, 1.0) == 0
    assert one(arch, lambda x, n, k: (x + k) - x, big, np.float64(1)) == 1


def test_float64_literals_stay_whole(arch):
    assert one(arch, lambda x, n: ((1.0 + 1e-10) - 1.0) * x, 1.0) == pytest.approx(1e-10, rel=1e-6)


def test_floats_follow_ieee(arch):
    assert one(arch, lambda x, n: -1 / x, 0.0) == -math.inf
    assert math.isnan(one(arch, lambda x, n: math.sqrt(x) + math.log(x), -1.0))


def prints(x, n):
    print(x)


def unassigned(x, n):
    if n > 0:
        y = x
    return y


def endless(x, n):
    return endless(x, n)


def grows(x, n):
    terms = []
    for _ in range(n + 5):
        terms.append(x)


def changes_a_copied_list(x, n):
    a, b = [1], [2]
    either = a if x > 0 else b
    a[0] = 3
    return either[0]


def changes_ahead(x, n):
    terms = [x, x]
    for _, term in enumerate(terms):
        terms[1] += term


def extends_from_itself(x, n):
    powers = [x]
    powers.extend(powers[-1] * x for _ in range(3))


def changes_ahead_of_a_generator(x, n):
    rows = ([x, x],)
    for _, term in enumerate(2 * rows[0][k] for k in range(2)):
        rows[0][1] += term


def asks_which_list(x, n):
    a, b = [1], [2]
    return (a if x > 0 else b) is a


def catches(x, n):
    try:
        return x
    finally:
        pass


@pytest.mark.parametrize(
    ("f", "message", "line"),
    [
        (prints, "`print` cannot be called", "print(x)"),
        (catches, "not part of the kernel language", "try:"),
        (endless, "recurses", "return endless"),
        (unassigned, "`y` is read before it is assigned", "return y"),
        (lambda x, n: 1 // (n + 3), "division by zero", "1 // "),
        (lambda x, n: WEIGHTS[n - 1], "outside a tuple", "WEIGHTS[n - 1]"),
        (lambda x, n: np.random.rand(), "cannot be called", "np.random"),
        (lambda x, n: missing, "`missing` is not defined", "missing"),  # noqa: F821
        (lambda x, n: x * 10**21, "does not fit", "10**21"),
        (lambda x, n: WEIGHTS[:n][0], "needs a constant", "WEIGHTS[:n]"),
        (lambda x, n: sum(g := (x for _ in WEIGHTS)) + sum(g), "generator must", "sum(g)"),
        (grows, "length of a list must be known", "terms.append"),
        (changes_a_copied_list, "this list cannot be changed", "a[0] = 3"),
        (changes_ahead, "a generator has reached", "enumerate(terms)"),
        (extends_from_itself, "a generator has reached", "powers.extend"),
        (changes_ahead_of_a_generator, "a generator has reached", "enumerate("),
        (asks_which_list, "`is` cannot compare a list", "is a"),
        (lambda x, n: np.interp(x, (2, 1, 0), (1, 2, 4)), "must increase", "np.interp"),
        (lambda x, n: bump(GAINS, 0), "only a list that it has", "values[k]"),
        (lambda x, n: max(k for k in range(n)), "of no items", "max(k"),
        (lambda x, n: [x for _ in range(n)][0], "must go straight into", "[x for"),  # noqa: RUF015
        (lambda x, n: np.interp(x, TABLE[0], (1, 2)), "must have one length", "np.interp"),
        (lambda x, n: np.interp(x, *TABLE, period=2), "no period", "np.interp"),
        (lambda x: x, "too many positional arguments", "out[i] = f("),
    ],
)
def test_refusals_name_the_line_and_repeat(arch, f, message, line):
    texts = []
    for _ in range(2):
        with pytest.raises(KernelError, match=message) as caught:
            one(arch, f, 1.0)
        texts.append(str(caught.value))
    assert texts[0] == texts[1] and line in texts[0].splitlines()[-1]
