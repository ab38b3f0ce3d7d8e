"""Every NumPy function that runs as launches has NumPy's values, and the right derivatives."""

import operator
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from numpy_calls import CALLS, NEEDS_FLOATS, WITH_NAN, Draw

from undertow import ad
from undertow.kernels import CPU, Array, program
from undertow.kernels.ops.table import FUNCTIONS


def parts(result):
    return [*result] if isinstance(result, tuple | list) else [result]


def operands(name, draw, arch, dtype):
    """A function of whole `Array`s, those arrays, and the answers that NumPy gives."""
    function, *shapes = CALLS[name](draw)
    values = [draw.random.uniform(0.6, 1.9, s) * draw.random.choice([-1, 1], s) for s in shapes]
    values = [np.asarray(2 * v if dtype is np.int64 else v, dtype) for v in values]
    if name in WITH_NAN and dtype is not np.int64:
        values[0][draw.random.random(shapes[0]) < 0.2] = np.nan
    arrays, views = zip(*(draw.placed(arch, v) for v in values), strict=True)
    with warnings.catch_warnings(action="ignore"):
        expected = parts(function(*values))
    return lambda *bases: parts(function(*map(operator.call, views, bases))), arrays, expected


def check_values(name, draw, arch):
    dtype = draw.one_of(np.float64, np.float32, *[np.int64] * (name not in NEEDS_FLOATS))
    function, arrays, expected = operands(name, draw, arch, dtype)
    runs = [function(*arrays)]
    if name != "ndarray:mask":  # whose result has a size that a program cannot know
        replayed = program(function)
        replayed(
            *(np.ones_like(a) if a.dtype.kind == "f" and not any(a.halo) else a for a in arrays)
        )
        runs.append(replayed(*arrays))
    for found in runs:
        for ours, theirs in zip(found, expected, strict=True):
            if name == "count_nonzero":  # older NumPy returns a Python integer
                theirs = np.asarray(theirs)
            assert isinstance(ours, Array) == isinstance(theirs, np.ndarray | np.generic)
            ours, theirs = np.asarray(ours), np.asarray(theirs)
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            tolerance = 2e-4 if dtype is np.float32 else 1e-12
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def check_derivatives(name, draw, arch):
    function, arrays, expected = operands(name, draw, arch, np.float64)
    weights = [draw.random.uniform(1, 2, np.shape(part)) for part in expected]

    def objective(*arrays):
        results = zip(function(*arrays), expected, weights, strict=True)
        terms = (np.where(np.isfinite(e), w * r, 0).sum() for r, e, w in results)
        # A little curvature gives the check a scale where the function is flat or piecewise linear.
        return sum(terms) + sum(np.where(a == a, a * a, 0).sum() for a in arrays) / 100

    report = ad.gradcheck(objective, *arrays)
    assert report.passed, report


def over_draws(check, name, arch, examples):
    @settings(
        max_examples=examples,
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def run(data):
        check(name, Draw(data), arch)

    run()


def test_every_function_in_the_table_has_calls():
    tested = {operator.attrgetter(name.partition(":")[0])(np) for name in CALLS}
    assert not FUNCTIONS.keys() - tested


@pytest.mark.parametrize("name", CALLS)
def test_values(name):
    over_draws(check_values, name, CPU(), 2)


@pytest.mark.parametrize("name", ["cumprod", "interp", "ndarray:getitem", "matmul"])
def test_derivatives(name):
    over_draws(check_derivatives, name, CPU(), 2)


@pytest.mark.validation
@pytest.mark.parametrize("check", [check_values, check_derivatives])
@pytest.mark.parametrize("name", CALLS)
def test_many_draws(arch, name, check):
    over_draws(check, name, arch, 30 if arch == CPU() else 4)
