"""On a distributed array, a NumPy function gives the answer for the whole, or is refused."""

import pytest

SCRIPT = """
import numpy as np
import pytest
from undertow import ad
from undertow.kernels import CPU, Distributed, KernelError

arch = Distributed(CPU(), (1, 2))
whole = np.random.default_rng(0).uniform(1, 2, (3, 4, 7))
whole[1, 0, 0] = whole[1, 1, 5] = whole[1, 2, 6] = 3  # a tie across the ranks
own = (..., slice(4, None) if arch.ranks.rank else slice(4))
tile = arch.array(whole[own], halo=1)

for n, f in enumerate([
    np.max,
    lambda a: np.min(a, (1, 2)),
    lambda a: (a - a.mean((1, 2), keepdims=True)) / np.std(a),
    lambda a: np.nanmean(np.where(a > 1.5, a, np.nan)) + np.linalg.norm(a) + np.any(a > 2),
    lambda a: np.average(a, (1, 2), a**2) + np.average(a, 0, [1, 2, 3]).sum(),
    lambda a: np.roll(np.cumsum(a, 0), 1, 0)[[2, 0]] * np.argmax(a, 0),
    lambda a: np.gradient(np.concatenate([a, np.stack([a[0], a[2]])]), axis=0),
    lambda a: np.diff(np.pad(np.flip(a, 0), [(1, 2), (0, 0), (0, 0)], "edge"), axis=0),
    lambda a: np.interp(a, [1, 1.5, 2], [0, 1, 5]),
]):
    found, expected = f(tile), f(whole)
    assert found.is_sharded == (np.shape(expected)[-1:] == (7,)), n
    np.testing.assert_allclose(found, expected[own] if found.is_sharded else expected, 1e-12, 1e-13)
    gradient = ad.grad(lambda a: (f(a) ** 3).sum())
    np.testing.assert_allclose(gradient(tile), gradient(whole)[own], 1e-11, 1e-11)

for f in [
    lambda a: np.max(a, 2), np.argmax, np.cumsum, np.diff, np.gradient, np.flip, np.transpose,
    lambda a: np.roll(a, 1, 1), lambda a: np.pad(a, 1), lambda a: np.concatenate([a, a], 2),
    lambda a: np.stack([a, a], -1), lambda a: a[..., None], lambda a: a[:, [0]],
    lambda a: a[a > 1.5], lambda a: np.einsum("kji->k", a), lambda a: np.tile(a, 2),
]:
    with pytest.raises(KernelError, match="distributed"):
        f(tile)

assert tile.min() == whole[own].min()
with pytest.raises(KernelError, match="np.max"):
    ad.grad(lambda a: a.max())(tile)
"""


@pytest.mark.validation
def test_right_or_refused_on_two_ranks(mpiexec, tmp_path):
    result = mpiexec(2, "-c", SCRIPT, cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-3000:]
