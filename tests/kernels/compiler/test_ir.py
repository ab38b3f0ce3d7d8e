"""The verifier finds each kind of broken IR, and the printer's text runs as Python."""

from dataclasses import replace

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, index, kernel
from undertow.kernels.compiler.ir.nodes import Pop, Push
from undertow.kernels.compiler.ir.values import TRUE, Type, Value, as_value
from undertow.kernels.compiler.ir.verifier import InvalidIR, verify


@kernel
def climb(out, a, n):
    i = index()
    total = a[i]
    for k in range(n):
        if total > 9:
            break
        total += a[i] * (k - 1) - a[0]
    if i:
        out[i] = -total


ARGS = np.zeros(4), np.array([0.5, 1.0, 2.0, 30.0]), 6


def test_the_printed_source_computes_the_same():
    names = {"a0_a": ARGS[1], "a1_out": np.zeros(4), "float64": float}
    exec(ad.generated_source(climb(CPU(), None, 4), *ARGS), names)
    for i in range(4):
        names["climb"](i, ARGS[2])
    climb(CPU(), None, 4)(out := np.zeros(4), *ARGS[1:])
    assert out.any() and (names["a1_out"] == out).all()


def stray(type=Type.FLOAT64):
    return Value("load", type)


BREAKAGES = {
    "not defined": lambda body: body[1:],
    "defined twice": lambda body: [body[0], *body],
    "a guard is INT": lambda body: [*body[:-1], replace(body[-1], guard=as_value(1))],
    "a cell of `out` is BOOL": lambda body: [*body[:-1], replace(body[-1], value=TRUE)],
    "wrong number of indices": lambda body: [*body[:-1], replace(body[-1], index=())],
    "normal form": lambda body: [*body, Push(Value("add", Type.INT, (body[0].value, TRUE)))],
    "never popped": lambda body: [*body, Push(TRUE)],
    "does not match": lambda body: [*body, Push(TRUE), Pop(stray(Type.BOOL), Push(TRUE))],
    "used where": lambda body: [*body, Push(body[1].counter)],
}


@pytest.mark.parametrize("message", BREAKAGES)
def test_broken_ir_is_found(message):
    function = climb(CPU(), None, 4).prepare(*ARGS).plan.function
    verify(function)
    with pytest.raises(InvalidIR, match=message):
        verify(replace(function, body=BREAKAGES[message](function.body)))
