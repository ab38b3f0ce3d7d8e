"""A prior has the variance and the correlation scales that were stated, beside coasts too."""

import numpy as np
import pytest

from undertow.experiments import Control
from undertow.experiments.core.transforms import ControlTransform
from undertow.experiments.gallery.global_ocean import four_degree_grid
from undertow.kernels import CPU
from undertow.model import DAY, Field, LatitudeLongitudeGrid, RectilinearGrid, TimeSeries
from undertow.model.core.parameters import Parameter

PLANE = RectilinearGrid(CPU(), (18, 18), x=(0, 18e4), y=(0, 18e4))
POINT = RectilinearGrid(CPU(), (1, 1), x=(0, 1), y=(0, 1))


def transform_of(value, **options):
    parameter = Parameter(value, "1", "something", is_forcing=True)
    return ControlTransform(Control("c", **options), parameter, (0, 30 * DAY))


def covariance_of(transform):
    root = np.array([transform.change(x).ravel() for x in np.eye(transform.size)])
    x, rows = np.cos(np.arange(transform.size)), np.sin(np.arange(transform.rows.size))
    gradient = transform.gradient(0 * x, transform.from_rows(rows.reshape(transform.rows.shape)))
    np.testing.assert_allclose(gradient, root @ rows, atol=1e-12 * abs(gradient).max())
    return root.T @ root


def test_variance_on_a_sphere_with_islands_and_a_wall():
    land = np.random.default_rng(0).random((16, 36)) < 0.15
    land[:, 10] = land[:, 30] = True
    grid = LatitudeLongitudeGrid(CPU(), (16, 36), longitude=(0, 360), latitude=(-80, 80), land=land)
    std = Field(grid, values=lambda x, y: 2 + np.sin(np.radians(x)))
    transform = transform_of(Field(grid), prior=std, correlation_length=1.5e6)
    covariance, stated = covariance_of(transform), std.to_numpy()[~land] ** 2
    np.testing.assert_allclose(np.diag(covariance), stated, rtol=0.03)
    np.testing.assert_allclose(transform.prior_variance[0], stated)
    is_between = np.broadcast_to((np.arange(36) > 10) & (np.arange(36) < 30), land.shape)[~land]
    assert not covariance[np.ix_(is_between, ~is_between)].any()


@pytest.mark.validation
def test_samples_on_the_earths_coasts(earth):
    grid, length = four_degree_grid(CPU()).surface, 8e5
    std = Field(grid, values=lambda x, y: 20 + 10 * np.cos(np.radians(2 * y)))
    transform = transform_of(Field(grid), prior=std, correlation_length=length)
    random, wet = np.random.default_rng(0), grid.is_wet()
    samples = np.zeros((8000, *wet.shape), "f4")
    for sample in samples:
        sample[wet] = transform.change(random.normal(size=transform.size))[0] / std.to_numpy()[wet]
    variances = samples.var(axis=0)[wet]
    scales = []
    for j in 5, 10, 20, 29:  # at 58S, 38S, 2N and 38N, in the open Pacific
        dy = grid.radius * np.radians(4)
        dx = dy * np.cos(np.radians(grid.nodes()[0][j]))
        for north, east in (2, 0), (0, 2), (1, 1):
            correlation = np.corrcoef(samples[:, j, 50], samples[:, j + north, 50 + east])[0, 1]
            scales.append(np.hypot(north * dy, east * dx) / np.sqrt(-2 * np.log(correlation)))
    scales = np.divide(scales, length)
    print(f"\nVariances are {variances.min():.3f} to {variances.max():.3f} of those stated")
    print(f"Scales are {scales.min():.3f} to {scales.max():.3f} of that stated")
    assert abs(variances - 1).max() < 0.1 and abs(scales - 1).max() < 0.2


@pytest.mark.parametrize("cells", [1, 3])
def test_the_horizontal_scale(cells):
    covariance = covariance_of(transform_of(Field(PLANE), prior=1, correlation_length=cells * 1e4))
    around = covariance[9 * 18 + 9].reshape(18, 18)
    for j, i in (0, cells), (cells, 0), (cells, cells):
        scale = np.hypot(j, i) / np.sqrt(-2 * np.log(around[9 + j, 9 + i]))
        assert scale == pytest.approx(cells, rel=0.1)


def test_the_vertical_scale_over_a_step():
    faces, depth = -(np.linspace(0, 1, 13) ** 2) * 1000, np.array([[1000, 1000, 250, 250]] * 2)
    grid = RectilinearGrid(CPU(), (12, 2, 4), x=(0, 4e4), y=(0, 2e4), z=faces, depth=depth)
    options = {"correlation_depth": 200, "correlation_length": 1e4}
    covariance = covariance_of(transform_of(Field(grid), prior=3, **options))
    np.testing.assert_allclose(np.diag(covariance), 9, rtol=0.01)
    z, first = grid.nodes()[0], np.flatnonzero(~np.argwhere(grid.is_wet())[:, 1:].any(axis=1))
    expected = 9 * np.exp(-0.5 * ((z[:, None] - z) / 200) ** 2)
    np.testing.assert_allclose(covariance[np.ix_(first, first)], expected, atol=0.3)


def test_a_steady_forcing_gets_its_own_times():
    options = {"prior": 2, "interval": 4 * DAY, "correlation_time": 6 * DAY}
    transform = transform_of(Field(POINT, values=5), **options)
    days = np.array(transform.start.times) / DAY
    assert days.tolist() == [*range(0, 33, 4)] and (transform.rows == 5).all()
    expected = 4 * np.exp(-0.5 * ((days[:, None] - days) / 6) ** 2)
    np.testing.assert_allclose(covariance_of(transform), expected, atol=1e-5)


@pytest.mark.parametrize("period", [None, 13 * DAY])
def test_an_interval_keeps_a_forcings_own_variation(period):
    series = TimeSeries(
        [DAY, 4 * DAY, 12 * DAY], [Field(POINT, values=v) for v in (1, 7, 2)], period
    )
    changed = transform_of(series, prior=1, interval=10 * DAY).value(np.array([0, 3, -1, 2.0]))
    for time in np.linspace(0, 30 * DAY, 41):
        before, after = (
            a.item() * (1 - w) + b.item() * w
            for a, b, w in (series.around(time), changed.around(time))
        )
        assert after - before == pytest.approx(
            np.interp(time / DAY, [0, 10, 20, 30], [0, 3, -1, 2])
        )


def test_bounds_allow_for_a_prior_that_varies():
    grid = RectilinearGrid(CPU(), (1, 3), x=(0, 3), y=(0, 1))
    transform = transform_of(Field(grid, values=1), prior=[[0, 1, 4]], bounds=(0, 3))
    assert transform.bounds().tolist() == [[-np.inf, np.inf], [-1, 2], [-0.25, 0.5]]
    assert transform.value(np.array([9, 2, -0.25])).to_numpy().tolist() == [[1, 3, 0]]


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (Field(PLANE), {"prior": np.ones(5)}, "does not fit"),
        (Field(PLANE), {"prior": lambda x, y: x - 1e5}, "must be positive"),
        (Field(PLANE), {"correlation_depth": 10}, "has no levels"),
        (Field(PLANE), {"correlation_time": DAY}, "give a forcing an interval"),
        (Field(PLANE), {"interval": 10}, "more than 100,000 parts"),
        (Field(PLANE), {"interval": DAY, "steady": True}, "is steady"),
        (Field(PLANE), {"correlation_length": 1e4, "uniform": True}, "cannot also have"),
        (1.0, {"correlation_length": 1e4}, "is one number"),
    ],
)
def test_options_that_make_no_sense(value, options, message):
    with pytest.raises(ValueError, match=message):
        transform_of(value, **options)
