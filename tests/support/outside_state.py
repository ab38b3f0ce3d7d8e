"""Ways to keep a number outside a function. Each gives a pair: one reads it, and one changes it."""

import collections
import dataclasses
import enum
import functools
import itertools
import math
import operator
import os
import random
import threading
import types
import weakref
from contextvars import ContextVar

import numpy as np
import pandas as pd
import scipy.special
import scipy.stats
import xarray as xr

GUARDED, UNSAFE = {}, {}
GAIN = 1.0


def guarded(make):
    """A program sees every change to this, and so is replayed between changes."""
    GUARDED[make.__name__] = make
    return make


def unsafe(make):
    UNSAFE[make.__name__] = make
    return make


def _item(table, key):
    return (lambda: float(table[key])), (lambda k: table.__setitem__(key, k))


def _attribute(holder, read=None):
    holder.k = 1.0
    return read or (lambda: holder.k), (lambda k: setattr(holder, "k", k))


def _drawn(iterator):
    return (lambda: next(iterator)), (lambda k: None)


class Plain:
    def __mul__(self, x):
        return self.k * x

    def __neg__(self):
        return -self.k

    def __float__(self):
        return self.k

    def __str__(self):
        return str(self.k)

    @property
    def half(self):
        return self.k / 2


@dataclasses.dataclass
class Record:
    k: float = 1.0


@guarded
def closure():
    value = 1.0

    def change(k):
        nonlocal value
        value = k

    return (lambda: value), change


@guarded
def global_variable():
    def change(k):
        global GAIN
        GAIN = k

    change(1.0)
    return (lambda: GAIN), change


@guarded
def default():
    def read(k=1.0):
        return k

    return read, (lambda k: setattr(read, "__defaults__", (k,)))


@guarded
def function_attribute():
    def read():
        return read.k

    return _attribute(read, read)


@guarded
def module_attribute():
    return _attribute(types.ModuleType("settings"))


@guarded
def class_attribute():
    cls = type("Settings", (), {})
    instance = cls()
    return _attribute(cls, lambda: instance.k)


@guarded
def new_attribute():
    holder = Plain()

    def read():
        try:
            return holder.k
        except AttributeError:
            return 1.0

    return read, (lambda k: setattr(holder, "k", k))


@guarded
def replaced_method():
    cls = type("Scheme", (), {"gain": lambda self: 1.0})
    scheme = cls()
    return (lambda: scheme.gain()), (lambda k: setattr(cls, "gain", lambda self: k))


@guarded
def slot():
    return _attribute(type("Slotted", (), {"__slots__": ("k",)})())


@guarded
def operators():
    holder = Plain()
    return _attribute(holder, lambda: holder * 2.0 + -holder)


@guarded
def conversion():
    holder = Plain()
    return _attribute(holder, lambda: math.sqrt(holder))


@guarded
def text():
    holder = Plain()
    return _attribute(holder, lambda: float(f"{holder}"))


@guarded
def a_property():
    holder = Plain()
    return _attribute(holder, lambda: holder.half)


@guarded
def computed_name():
    holder = Plain()
    return _attribute(holder, lambda: getattr(holder, "K".lower()))


@guarded
def equality():
    record = Record()
    return _attribute(record, lambda: 1.0 if record == Record() else 1.25)


@guarded
def pattern():
    record = Record()

    def read():
        match record:
            case Record(value):
                return value

    return _attribute(record, read)


@guarded
def a_list():
    return _item([1.0], 0)


@guarded
def a_dict():
    return _item(collections.defaultdict(float, k=1.0), "k")


@unsafe
def user_dict():
    return _item(collections.UserDict(k=1.0), "k")


@guarded
def enum_value():
    kind = enum.Enum("Kind", {"A": [1.0]}).A
    return (lambda: kind.value[0]), (lambda k: kind.value.__setitem__(0, k))


@guarded
def numpy_array():
    w = np.ones(3)
    return (lambda: float(np.linalg.norm(w) * scipy.special.erf(w[0]))), w.fill


@guarded
def numpy_base():
    whole = np.ones(3)
    part = whole[:1]
    return (lambda: float(part.base[2])), (lambda k: whole.__setitem__(2, k))


@guarded
def partial():
    table = {"k": 1.0}
    return functools.partial(operator.getitem, table, "k"), _item(table, "k")[1]


@unsafe
def iterator():
    return _drawn(iter([1 + n / 100 for n in range(1000)]))


@unsafe
def generator():
    return _drawn(1 + n / 100 for n in itertools.count())


@unsafe
def cycle():
    return _drawn(itertools.cycle([1.0, 0.5, 1.5]))


@unsafe
def series():
    return _item(pd.Series({"k": 1.0}), "k")


@unsafe
def dataset():
    return _item(xr.Dataset({"k": 1.0}), "k")


@unsafe
def masked_array():
    return _item(np.ma.ones(2), 0)


@unsafe
def buffer():
    return _item(memoryview(np.ones(1)), 0)


@unsafe
def thread_local():
    return _attribute(threading.local())


@unsafe
def weak_reference():
    holder = Plain()
    reference = weakref.ref(holder)
    return _attribute(holder, lambda: reference().k)


@unsafe
def context_variable():
    variable = ContextVar("k", default=1.0)
    return variable.get, variable.set


@unsafe
def cached_table():
    table = functools.cache(lambda: {"k": 1.0})
    return (lambda: table()["k"]), (lambda k: table().__setitem__("k", k))


@unsafe
def all_globals():
    return (lambda: globals()["GAIN"]), global_variable()[1]


@unsafe
def random_generator():
    return np.random.default_rng(0).random, (lambda k: None)


@unsafe
def numpy_random():
    np.random.seed(0)
    return (lambda: np.random.random()), (lambda k: None)


@guarded
def index_of_a_tally():
    box, counts = types.SimpleNamespace(k=0), np.zeros(4)

    def read():
        local = counts.copy()
        local[box.k] += 1
        return 1 + float(local @ np.arange(4)) / 8

    return read, (lambda k: setattr(box, "k", (box.k + 1) % 4))


@guarded
def format_string():
    box = types.SimpleNamespace(k=1.0)
    return (lambda: float("{0.k}".format(box))), (lambda k: setattr(box, "k", k))  # noqa: UP030, UP032


@guarded
def printed_namespace():
    box = types.SimpleNamespace(k=1.0)
    return (lambda: float(("%s" % box)[12:-1])), (lambda k: setattr(box, "k", k))  # noqa: UP031


@guarded
def compared_namespaces():
    a, b = types.SimpleNamespace(k=1.0), types.SimpleNamespace(k=1.25)
    return (lambda: 1.0 + (a == b)), (lambda k: setattr(a, "k", k))


@guarded
def exception_class():
    class Overflow(Exception):
        limit = 1.0

    return (lambda: Overflow.limit), (lambda k: setattr(Overflow, "limit", k))


@guarded
def swapped_class():
    box = type("First", (), {"k": 1.0})()
    return (lambda: box.k), (lambda k: setattr(box, "__class__", type("Next", (), {"k": k})))


@guarded
def special_method_added():
    box = type("Box", (), {})()
    return (lambda: 1.0 + bool(box)), (lambda k: setattr(type(box), "__len__", lambda _: 0))


@unsafe
def random_by_alias():
    np.random.seed(0)
    return (lambda xp=np: xp.random.random()), (lambda k: None)


@unsafe
def python_random():
    random.seed(0)
    return (lambda: random.random()), (lambda k: None)


@unsafe
def scipy_random():
    np.random.seed(0)
    return (lambda: float(scipy.stats.uniform.rvs())), (lambda k: None)


@unsafe
def file_position():
    descriptor = os.open(__file__, os.O_RDONLY)

    def read():
        return 1 + os.lseek(descriptor, 0, os.SEEK_CUR) / 100

    weakref.finalize(read, os.close, descriptor)
    return read, (lambda k: os.lseek(descriptor, int(10 * k), os.SEEK_SET))
