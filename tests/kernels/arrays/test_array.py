"""Arrays behave as NumPy's do: operations, views, copies and precision."""

import pickle

import numpy as np
import pytest

from undertow.kernels import KernelError

VALUES = np.random.default_rng(0).uniform(1, 2, (3, 4))


@pytest.mark.parametrize(
    "operation",
    [
        lambda a: (2 - a) * a / a[0] + a[:, :1] ** 2 - VALUES,
        lambda a: np.maximum(np.exp(-a), 0.2) ** a[-1, -1],
        lambda a: a[::-1, 1::2].T.reshape(6),
        lambda a: a.sum() + a.mean(axis=0) + np.sum(a, axis=-1, keepdims=True),
        lambda a: (a > 1.5).sum(),
        lambda a: a.astype(np.float32) * 0.1,
        lambda a: a.astype(np.float32).sum() * np.float64(2),
        lambda a: np.clip(np.transpose(a), 1.2, 1.7) + np.floor(np.ravel(a).astype(int))[:3],
        lambda a: a.astype(np.float32) * 2**24 == (a * 2**24).astype(int),
        lambda a: a[:0].sum(),
    ],
)
def test_host_operations_match_numpy(arch, operation):
    found, expected = operation(arch.array(VALUES, halo=1)).to_numpy(), operation(VALUES)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-14 if found.dtype != np.float32 else 1e-6)


def test_slices_are_views_and_overlapping_assignment_reads_first(arch):
    a, expected = arch.array(VALUES, halo=(1, 2)), VALUES.copy()
    for target in (a, expected):
        row, cell = target[1], target[0, 0]
        row += 1
        target[:, 1:] = target[:, :-1]
        target[0] = 5
        target[2, 2] = cell
    np.testing.assert_array_equal(a.to_numpy(halo=True), np.pad(expected, [(1, 1), (2, 2)]))
    assert a[:].halo == (0, 0)


def test_copies_are_independent_and_keep_the_halo(arch):
    a = arch.array(VALUES, halo=1)
    copies = [a.copy(), pickle.loads(pickle.dumps(a))]
    a.to_numpy()[:] = 0
    assert (a == VALUES).all()
    a[:] = 0
    assert all(copy.halo == (1, 1) and (copy == VALUES).all() for copy in copies)


def test_a_python_float_takes_the_precision_of_arrays(arch):
    single = arch.zeros(2, np.float32)
    assert (single + arch.array(0.5) * 2).dtype == np.float32
    assert (single + arch.array(np.float64(0.5))).dtype == np.float64


def test_bad_arrays(arch):
    for make in (
        lambda: arch.zeros(-1),
        lambda: arch.zeros((2, 2), halo=(1,)),
        lambda: arch.array([1j]),
    ):
        with pytest.raises(KernelError):
            make()
    with pytest.raises(ValueError, match="broadcast"):
        arch.zeros(3)[:] = arch.zeros(2)
