"""The grid and its transforms, against SciPy's harmonics."""

import numpy as np
import pytest
import xarray as xr
from scipy import special

from undertow.kernels import CPU
from undertow.model import Field, GaussianGrid, from_spectral, to_spectral


def random_coefficients(truncation):
    c = np.random.default_rng(0).normal(size=(2, truncation + 1, truncation + 1))
    c[1, :, 0] = 0
    return c * (np.indices(c.shape[1:]).sum(axis=0) <= truncation)


@pytest.mark.parametrize(
    ("truncation", "rows"),
    [(2, 4), (21, 32), (33, 60)]
    + [
        pytest.param(*pair, marks=pytest.mark.validation)
        for pair in [(6, 12), (31, 48), (42, 64), (63, 96), (85, 128), (106, 160), (170, 256)]
    ],
)
def test_the_round_trip(truncation, rows):
    grid, c = GaussianGrid(CPU(), truncation), random_coefficients(truncation)
    assert grid.shape == (rows, 2 * rows)
    assert grid.areas().sum() == pytest.approx(4 * np.pi * grid.radius**2, rel=1e-14)
    np.testing.assert_allclose(to_spectral(from_spectral(grid, c)), c, rtol=0, atol=1e-12)


def harmonic(degree, order, colatitude):
    if hasattr(special, "sph_harm_y"):  # from SciPy 1.15
        return special.sph_harm_y(degree, order, colatitude, 0)
    return special.sph_harm(order, degree, 0, colatitude)


def test_against_scipy(arch):
    grid, c = GaussianGrid(arch, 35), random_coefficients(35)
    lat, lon = np.meshgrid(*map(np.radians, grid.nodes()), indexing="ij")
    np.testing.assert_allclose(np.sin(lat[:, 0]), np.polynomial.legendre.leggauss(len(lat))[0])
    expected = 0
    for k, m in np.argwhere(c[0]):
        Y = harmonic(k + m, m, np.pi / 2 - lat[:, :1]) * np.exp(1j * m * lon)
        expected += (-1) ** m * (2 if m else 1) * (complex(*c[:, k, m]) * Y).real
    expected *= np.sqrt(4 * np.pi)
    assert np.abs(from_spectral(grid, c).to_numpy() - expected).max() < 1e-13 * expected.max()
    np.testing.assert_allclose(to_spectral(Field(grid, values=expected)), c, rtol=0, atol=1e-12)


@pytest.mark.parametrize("truncation", [5, 21, 42])
def test_a_product_does_not_alias(truncation):
    c, n = random_coefficients(truncation), truncation + 1
    coarse, fine = GaussianGrid(CPU(), truncation), GaussianGrid(CPU(), 2 * truncation)
    found, exact = (
        to_spectral(Field(grid, values=from_spectral(grid, coefficients) ** 2)).to_numpy()
        for grid, coefficients in ((coarse, c), (fine, np.pad(c, [(0, 0), *[(0, n - 1)] * 2])))
    )
    np.testing.assert_allclose(found, exact[:, :n, :n] * (c != 0), atol=1e-13 * found.max())


def test_regridding_keeps_the_mean():
    nodes = {"lat": np.arange(-89.5, 90), "lon": np.arange(-179.5, 180)}
    data = xr.DataArray(np.random.default_rng(0).random((180, 360)) ** 4, nodes)
    data *= 1 + np.sin(np.radians(data.lat))
    mean = to_spectral(Field(GaussianGrid(CPU(), 10), values=data))[0, 0, 0]
    expected = data.weighted(np.cos(np.radians(data.lat))).mean()
    assert float(mean) == pytest.approx(float(expected), rel=1e-3)


def test_bad_input():
    for truncation in (0, 21.5, "T42"):
        with pytest.raises(ValueError, match="whole number"):
            GaussianGrid(CPU(), truncation)
    with pytest.raises(MemoryError, match="GB"):
        GaussianGrid(CPU(), 100_000)
    with pytest.raises(ValueError, match=r"\(2, 6, 6\)"):
        from_spectral(GaussianGrid(CPU(), 5), np.zeros((6, 6)))
    with pytest.raises(TypeError, match="GaussianGrid"):
        to_spectral(np.zeros((8, 16)))
