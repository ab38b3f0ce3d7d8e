"""Ties, NaN, empty arrays, bad arguments and refusals in NumPy's functions on `Array`s."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from undertow import ad
from undertow.kernels import CPU, Array, KernelError, program
from undertow.kernels.extend import Recorder, recording
from undertow.model import Field, RectilinearGrid

NAN, INF = np.nan, np.inf
ODD = np.array(
    [[1, NAN, INF, INF], [-INF, -INF, -INF, -INF], [NAN, NAN, NAN, NAN], [2, 0, 2, -0.0]]
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "call",
    [
        *(lambda a, f=f: f(a, 1) for f in (np.max, np.nanmin, np.nanmean, np.nanvar, np.argmax)),
        np.nan_to_num,
        lambda a: np.logaddexp(a, a.T),
        lambda a: np.interp(a, [0, 1, 2], [5, 6, 8]),
        lambda a: np.interp([-1, 0, 0.5, 1, 1.5, 2, 2.5, 3], np.arange(4), a[0]),
        lambda a: np.interp([0, 1, 2], [0, 1, 1, 2], a[3]),
        lambda a: np.searchsorted([0, 2, INF, NAN], a),
        lambda a: np.gradient(a[:, 0], np.arange(4.0)),
        lambda a: a[:0].prod(0) + a[:0].sum(0) + a[:0].max(0, initial=3),
        lambda a: a[:, :0].max(0),
        lambda a: a[:, :0] @ a[:0],
        lambda a: a[[]],
        lambda a: a[True, 1:3],
        lambda a: np.cumsum(a[:0], 0),
        lambda a: (a > 0) @ (a < 1),
        lambda a: np.diff(a > 0).max(0),
        lambda a: np.concatenate([[a[0, 0]], a[3], [7]]),
        lambda a: a[3].astype(np.int32).mean(dtype=np.float32),
        lambda a: a.mT.flatten("F")[-4:].clip(1).cumsum().std(ddof=1).round(2),
        lambda a: np.cumsum(a[3], out=np.zeros_like(a[3])),
    ],
)
def test_special_values_and_empty_arrays(call):
    found = call(CPU().array(ODD))
    assert_allclose(found.to_numpy(), call(ODD), rtol=1e-15, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: a.sum(2),
        lambda a: a[:0].max(),
        lambda a: a.max(where=a > 0),
        lambda a: a[[4]],
        lambda a: a[np.argmax(a, 0) + 4],
        lambda a: a[[0.5]],
        lambda a: a[[0, 1], [0, 1, 2]],
        lambda a: a[[0], [0], [0]],
        lambda a: a[np.ones(3, bool)],
        lambda a: a.__setitem__(np.ones(1, bool), 0),
        lambda a: a @ a[:1],
        lambda a: a @ 2.0,
        lambda a: np.dot(a, a[0, :1]),
        lambda a: np.einsum("ij,j->k", a, a[0]),
        lambda a: np.einsum("ii", a[:1]),
        lambda a: np.concatenate([a, a[:, :1]]),
        lambda a: np.stack([a, a[:1]]),
        lambda a: np.pad(a, -1),
        lambda a: np.gradient(a[:1]),
        lambda a: np.interp(a, [0, 1], [0]),
        lambda a: np.average(a, 0, np.ones(3)),
    ],
)
def test_bad_arguments_raise_what_numpy_does(call):
    with pytest.raises((ValueError, IndexError)) as caught:
        call(np.ones((4, 4)))
    with pytest.raises(caught.type):
        call(CPU().array(np.ones((4, 4))))


@pytest.mark.parametrize("size", [5, 1000])
def test_ties_share_the_derivative_evenly(arch, size):
    x = np.zeros(size)
    x[[0, 1, -1]] = 0.1
    value, gradient = ad.value_and_grad(np.max)(arch.array(x))
    assert value == 0.1
    assert_allclose(gradient.to_numpy(), (x > 0) / 3, rtol=1e-15)


def test_derivatives_at_zeros_and_beside_nan():
    assert ad.grad(np.prod)(np.array([2.0, 0, 3])).tolist() == [0, 6, 0]
    assert ad.grad(np.linalg.norm)(np.zeros(2)).tolist() == [0, 0]
    assert ad.grad(np.nanstd)(np.array([1, NAN, 3])).tolist() == [-0.5, 0, 0.5]
    assert ad.grad(np.nanmax)(np.array([NAN, 1, NAN])).tolist() == [0, 1, 0]


def test_sums_along_axes_make_no_atomic_addition_on_a_gpu(cuda):
    class Additions(Recorder):
        def launch(self, launch):
            kinds.update(access.kind for access in launch.plan.function.accesses())
            launch.run()

    kinds, values = set(), np.random.default_rng(0).random((3, 700)).astype(np.float32)
    with recording(Additions()):
        total = cuda.array(values).sum(1)
    assert kinds == {"load", "store"}
    assert_array_equal(total.to_numpy(), values.sum(1, np.float64).astype(np.float32), strict=True)


def test_a_number_reads_as_one():
    a = CPU().array([1.0, 2.26])
    assert type(a.max()) is np.float64 and f"{np.max(a)} {round(np.max(a), 1)}" == "2.26 2.3"
    assert ad.grad(lambda a: a.max() - a.min())(a).tolist() == [-1, 1]
    assert program(lambda a: a.min())(a).item() == 1


def test_a_field_is_its_interior():
    grid = RectilinearGrid(CPU(), (2, 3), x=(0, 3), y=(0, 2), topology=("periodic", "periodic"))
    field = Field(grid, values=lambda x, y: x + 10 * y)
    assert field[[-1, 0], [0, -1]].tolist() == [15.5, 7.5]
    assert_array_equal(np.pad(field, 1), np.pad(field.to_numpy(), 1))
    gradient = ad.grad(np.max)(field).to_numpy(halo=True)
    assert gradient.sum() == gradient[grid.halo[0] + 1, grid.halo[1] + 2] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (np.sort, "`np.sort` has no kernel; instead, index with `np.argsort"),
        (np.fft.fft, "`np.fft.fft` has no kernel; instead, write it as a kernel"),
        (np.subtract.reduce, "`np.subtract.reduce` has no kernel"),
        (lambda x: np.pad(x, 1, "mean"), "`np.pad` with mode='mean' has no kernel"),
        (lambda x: np.linalg.norm(np.outer(x, x), 2), "`np.linalg.norm` of a matrix with ord=2"),
        (lambda x: np.dot(x, [1j, 1, 1]), "`np.dot` with the type complex128"),
        (lambda x: np.copy(x, order="F"), "'order'"),
        (lambda x: np.exp(x, dtype=float), "`np.exp` with `dtype`"),
    ],
)
def test_the_rest_runs_in_numpy_or_is_refused_by_name(call, message):
    x = np.array([3.0, 1, 2])
    assert_array_equal(call(CPU().array(x)), call(x), strict=True)
    for refusing in (
        ad.grad(call),
        program(call if hasattr(call, "__code__") else lambda x: call(x)),
    ):
        with pytest.raises(KernelError, match=re.escape(message)) as caught:
            refusing(x)
        assert caught.value.file == __file__


def test_the_advice_for_sorting_works():
    smallest_two = ad.grad(lambda x: x[np.argsort(ad.stop_gradient(x))][:2].sum())
    assert smallest_two(np.array([3.0, 1, 2])).tolist() == [0, 1, 1]


def test_a_program_reads_its_indices_and_masks_at_each_replay():
    recordings = []

    @program
    def f(x, row):
        recordings.append(0)
        x[x < 0] = 0
        return x[row] + x.ravel()[np.argmax(x)]

    for row, x in enumerate([[[1.0, -2], [3, 4]], [[9.0, 2], [-3, 4]]]):
        found = f(CPU().array(x), row)
        assert found.tolist() == [[5, 4], [9, 13]][row] and isinstance(found, Array)
    assert len(recordings) == 1
    with pytest.raises(KernelError, match=r"use `np\.where"):
        program(lambda x: x[x > 0])(np.ones(2))
    with pytest.raises(KernelError, match="read-only"):
        program(lambda x, row: x[row].fill(0))(np.ones((2, 2)), 1)


def test_a_repeated_index_in_an_array_is_refused_as_a_race():
    x = CPU().zeros(2)
    with pytest.raises(KernelError, match="another work item"):
        x[CPU().array([1, 1])] = [1.0, 2.0]
    assert not x.any()
