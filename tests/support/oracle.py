"""Plain Python running a kernel's own function on dual numbers. It shares no code with Undertow."""

import itertools
import math
import types

import numpy as np


class Dual:
    """A value and its whole gradient."""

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
        return Dual(abs(self.value), self.slope * np.sign(self.value))

    def __lt__(self, other):
        return self.value < lift(other).value

    def __gt__(self, other):
        return self.value > lift(other).value

    __radd__, __rmul__ = __add__, __mul__


def lift(x):
    return x if isinstance(x, Dual) else Dual(x, 0.0)


def _unary(function, derivative):
    return lambda x: Dual(function(lift(x).value), lift(x).slope * derivative(lift(x).value))


def _extreme(pick):
    def extreme(*args):
        best = pick(lift(arg).value for arg in args)
        tied = [lift(arg).slope for arg in args if lift(arg).value == best]
        return Dual(best, sum(tied) / len(tied))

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


def run_in_python(source, name, ranges, args):
    item = None
    names = {
        "kernel": lambda function: function,
        "index": lambda: item if len(item) > 1 else item[0],
        "atomic_add": atomic_add,
        "max": _extreme(max),
        "min": _extreme(min),
        "math": types.SimpleNamespace(
            sin=_unary(math.sin, math.cos),
            cos=_unary(math.cos, lambda x: -math.sin(x)),
            atan=_unary(math.atan, lambda x: 1 / (1 + x * x)),
            sqrt=_unary(math.sqrt, lambda x: 0.5 / math.sqrt(x)),
        ),
    }
    exec(source, names)
    for item in itertools.product(*ranges):  # noqa: B007
        names[name](*args)
