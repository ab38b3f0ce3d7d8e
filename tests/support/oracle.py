"""Plain Python running a kernel's own function on dual numbers. It shares no code with Undertow."""

import itertools
import types

import numpy as np


class Dual:
    """A value and its whole gradient. With a complex step, that gives second derivatives too."""

    def __init__(self, value, slope):
        self.value, self.slope = value, slope

    def __add__(self, other):
        other = lift(other)
        return Dual(self.value + other.value, self.slope + other.slope)

    def __mul__(self, other):
        other = lift(other)
        return Dual(self.value * other.value, self.slope * other.value + other.slope * self.value)

    def __truediv__(self, other):
        other = lift(other)
        quotient = self.value / other.value
        return Dual(quotient, (self.slope - quotient * other.slope) / other.value)

    def __neg__(self):
        return Dual(-self.value, -self.slope)

    def __sub__(self, other):
        return self + -lift(other)

    def __rsub__(self, other):
        return lift(other) - self

    def __rtruediv__(self, other):
        return lift(other) / self

    def __abs__(self):
        return self * np.sign(self.value.real)

    def __lt__(self, other):
        return self.value.real < lift(other).value.real

    def __gt__(self, other):
        return self.value.real > lift(other).value.real

    __radd__, __rmul__ = __add__, __mul__


def lift(x):
    return x if isinstance(x, Dual) else Dual(x, 0.0)


def _unary(function, derivative):
    return lambda x: Dual(function(lift(x).value), lift(x).slope * derivative(lift(x).value))


def _real(x):
    return getattr(x, "value", x).real


def _extreme(pick):
    def extreme(*args):
        best = pick(_real(arg) for arg in args)
        tied = [arg for arg in args if _real(arg) == best]
        return tied[0] + sum(arg - tied[0] for arg in tied) / len(tied)

    return extreme


class Cells:
    """An array in which a negative index is a halo cell."""

    def __init__(self, cells, halo):
        self.cells, self.halo = cells, halo
        self.shape = tuple(n - 2 * halo for n in cells.shape)

    def _place(self, index):
        place = tuple(i + self.halo for i in (index if isinstance(index, tuple) else (index,)))
        assert min(place) >= 0
        return place

    def __getitem__(self, index):
        return self.cells[self._place(index)]

    def __setitem__(self, index, value):
        self.cells[self._place(index)] = value


def atomic_add(array, index, value):
    array[index] = array[index] + value


DUAL_MATH = types.SimpleNamespace(
    sin=_unary(np.sin, np.cos),
    cos=_unary(np.cos, lambda x: -np.sin(x)),
    atan=_unary(np.arctan, lambda x: 1 / (1 + x * x)),
    sqrt=_unary(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
)


def run_in_python(source, name, ranges, args, math=DUAL_MATH):
    item = None
    names = {
        "kernel": lambda function: function,
        "index": lambda: item if len(item) > 1 else item[0],
        "atomic_add": atomic_add,
        "max": _extreme(max),
        "min": _extreme(min),
        "abs": lambda x: x * (int(_real(x) > 0) - int(_real(x) < 0)),
        "math": math,
    }
    exec(source, names)
    for item in itertools.product(*ranges):  # noqa: B007
        names[name](*args)
