"""A function inside a differentiated struct reads the copy, or is refused."""

import functools
import itertools
import weakref
from collections import UserDict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelError


@dataclass
class Scaling:
    k: float
    apply: object = None

    def times(self, y):
        return self.k * y


def scale(struct, y):
    return struct.k * y


def through_a_helper(s):
    def helper():
        return s.k

    return lambda y: helper() * y


REBOUND = {
    "closure": lambda s: lambda y: s.k * y,
    "default": lambda s: lambda y, own=s: own.k * y,
    "keyword": lambda s: lambda y, *, own=s: own.k * y,
    "partial": lambda s: functools.partial(scale, s),
    "method": lambda s: s.times,
    "method in a closure": lambda s: lambda y, times=s.times: times(y),
    "helper": through_a_helper,
}


def square(s):
    return s.apply(s.k)


@pytest.mark.parametrize("name", REBOUND)
def test_a_function_is_rebound_in_every_mode(name):
    s = Scaling(3.0)
    s.apply = original = REBOUND[name](s)
    assert ad.grad(square)(s).k == 6
    assert float(ad.jvp(square, [s], [Scaling(1.0)])[1]) == 6
    assert ad.vjp(square, s)[1](1.0)[0].k == 6
    assert ad.autodiff(ad.Reverse, square, ad.Active(s))[0].k == 6
    assert ad.gradcheck(square, s).passed
    assert s.apply is original and s.k == 3


def test_functions_of_other_parts_and_in_constant_fields():
    class Parts(NamedTuple):
        inner: Scaling
        functions: dict

    @dataclass(frozen=True)
    class Outer:
        parts: Parts
        hooks: tuple = field(metadata={"constant": True})

    inner, weights = Scaling(3.0), np.array([1.0, 2.0])
    parts = Parts(inner, {"f": lambda: inner.k * (weights * weights).sum(), "weights": weights})
    outer = Outer(parts, (lambda: inner.k**2,))
    gradient = ad.grad(lambda o: o.parts.functions["f"]() + o.hooks[0]())(outer)
    assert gradient.parts.inner.k == 5 + 6
    np.testing.assert_array_equal(gradient.parts.functions["weights"], 6 * weights)


class Operator:
    def __init__(self, owner):
        self.owner = owner

    def __call__(self, y):
        return self.owner.k * y


GLOBAL = Scaling(3.0, lambda y: GLOBAL.k * y)


def test_what_cannot_be_rebound_is_refused_by_name():
    held, listed, ruled = Scaling(3.0), Scaling(3.0), Scaling(3.0)
    held.apply, owners = Operator(held), [listed]
    listed.apply = lambda y: owners[0].k * y
    ruled.apply = ad.custom_rule(lambda y: y * ruled.k, lambda args, out, dout: (dout * ruled.k,))
    cases = (GLOBAL, "GLOBAL.k"), (held, "apply.owner.k"), (listed, "owners.k"), (ruled, "ruled.k")
    for struct, name in cases:
        with pytest.raises(KernelError, match=f"reads `{name}`, which is part of the original"):
            ad.grad(square)(struct)


def test_the_differentiated_function_may_keep_the_original_as_a_constant():
    prior = Scaling(3.0)
    assert ad.grad(lambda s: s.k * prior.k)(prior).k == 3


OPAQUE = {
    "cache": lambda s: functools.cache(lambda: s.k),
    "vectorize": lambda s: functools.partial(np.vectorize(lambda _: s.k), 1),
    "weak reference": lambda s: lambda ref=weakref.ref(s): ref().k,  # noqa: B008
    "weak proxy": lambda s: lambda proxy=weakref.proxy(s): proxy.k,  # noqa: B008
    "mapping": lambda s: lambda table=UserDict(s=s): table["s"].k,
    "vars": lambda s: lambda table=vars(s): table["k"],  # noqa: B008
    "iterator": lambda s: lambda each=itertools.repeat(s): next(each).k,  # noqa: B008
}


@pytest.mark.parametrize("name", OPAQUE)
def test_the_original_is_found_inside_a_librarys_objects(name):
    s = Scaling(3.0)
    read = OPAQUE[name](s)
    s.apply = lambda y: read() * y
    with pytest.raises(KernelError, match="part of the original"):
        ad.grad(square)(s)


def test_a_view_of_the_original_is_rebound_or_refused():
    s = Scaling(CPU().array([1.0, 2.0, 3.0]))
    tail, held = s.k[1:], [s.k[1:]]
    s.apply = lambda _: (tail * tail).sum()
    np.testing.assert_array_equal(ad.grad(square)(s).k, [0, 4, 6])
    s.apply = lambda _: held[0].sum()
    with pytest.raises(KernelError, match=r"uses the original of argument 0\.k"):
        ad.grad(square)(s)
