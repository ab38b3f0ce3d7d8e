"""Transports through sections and means over masks, against NumPy and Gauss's theorem."""

import numpy as np
import pytest
from linear_basin import L, basin

from undertow import ad
from undertow.experiments import (
    BoxMean,
    FreshwaterTransport,
    HeatContent,
    HeatTransport,
    SectionTransport,
    VolumeTransport,
)
from undertow.kernels import CPU
from undertow.model import U_FACE, V_FACE, HydrostaticModel, LatitudeLongitudeGrid


@pytest.fixture(scope="module")
def ocean():
    random, shape = np.random.default_rng(0), (3, 8, 12)
    depth = random.uniform(150, 400, shape[1:])
    depth[2:6, 3] = depth[5, 9] = 0
    place = {"longitude": (0, 360), "latitude": (-40, 40), "z": [0, -100, -200, -400]}
    grid = LatitudeLongitudeGrid(CPU(), shape, depth=depth, **place)
    u, v, T, S = random.normal(size=(4, *shape))
    return HydrostaticModel(grid, u=u, v=v, tracers={"T": 10 + T, "S": 35 + S})


def value(objective, model):
    return float(objective.diagnostic(model)(model))


def northward(model):
    grid = model.grid
    widths = grid.radius * np.cos(np.radians(grid.nodes(V_FACE)[1])) * np.radians(30)
    return model.v.to_numpy() * grid.thicknesses(V_FACE) * widths[:, None]


def test_lines_of_latitude(ocean):
    flow, (T, S) = (
        northward(ocean)[:, 5],
        (ocean.tracers[n].to_numpy()[:, 4:6].mean(1) for n in "TS"),
    )
    heat = flow * T * 1025 * 3994 / 1e15
    above_150 = np.minimum(h := ocean.grid.thicknesses(V_FACE)[:, 5], [[100], [50], [0]])
    cases = [
        (VolumeTransport(y=10), flow / 1e6),
        (VolumeTransport(y=11, x=(300, 60)), flow[:, [10, 11, 0, 1]] / 1e6),
        (VolumeTransport(start=(60, 10), end=(-60, 10)), -flow[:, [10, 11, 0, 1]] / 1e6),
        (VolumeTransport(y=10, z=(0, 150)), flow * above_150 / np.where(h, h, 1) / 1e6),
        (HeatTransport(y=10, x=180), heat[:, 4:9]),
        (HeatTransport(y=10, x=-20), heat[:, [10, 11, 0, 1, 2]]),
        (FreshwaterTransport(y=10, reference=34), flow * (34 - S) / 34 / 1e6),
    ]
    for objective, expected in cases:
        assert value(objective, ocean) == pytest.approx(expected.sum(), rel=1e-10), objective


def test_a_meridian(ocean):
    expected = value(SectionTransport(150, (-20, 30)), ocean)
    assert value(VolumeTransport(x=150, y=(-20, 30)), ocean) == pytest.approx(expected, rel=1e-12)


def test_a_slanting_line_measures_the_difference_of_a_streamfunction():
    psi = np.pad(np.random.default_rng(0).normal(size=(5, 5)), 1) * 1e6  # at corners
    flow = {"u": -np.diff(psi, axis=0)[:, :-1], "v": np.diff(psi, axis=1)[:-1]}
    model = basin(**{name: each / (200 * L / 6) for name, each in flow.items()}).model
    for (i, j), (k, m) in [((1, 1), (5, 3)), ((4, 1), (2, 5)), ((1, 4), (6, 0)), ((3, 6), (3, 2))]:
        line = VolumeTransport(start=(i * L / 6, j * L / 6), end=(k * L / 6, m * L / 6))
        assert value(line, model) == pytest.approx((psi[m, k] - psi[j, i]) / 1e6, rel=1e-10)


def test_a_slanting_line_and_its_reverse_cancel(ocean):
    there, back = (
        HeatTransport(start=a, end=b) for a, b in [((300, -20), (60, 20)), ((60, 20), (300, -20))]
    )
    assert value(there, ocean) == pytest.approx(-value(back, ocean), rel=1e-12)


def test_the_gradient_of_a_heat_transport(ocean):
    heat = HeatTransport(y=10).diagnostic(ocean)
    gradient = ad.grad(lambda T: heat(ocean.with_parameters(T=T)))(ocean.tracers["T"]).to_numpy()
    np.testing.assert_allclose(gradient[:, 4], northward(ocean)[:, 5] / 2 * 1025 * 3994 / 1e15)


def test_masks(ocean):
    mask, volumes = np.random.default_rng(1).random((8, 12)) < 0.5, ocean.grid.volumes()
    T = ocean.tracers["T"].to_numpy()
    assert value(BoxMean("T", mask=mask), ocean) == pytest.approx(
        np.average(T, weights=volumes * mask)
    )
    north = HeatContent(mask=lambda x, y: y > 10, z=(0, 100))
    assert value(north, ocean) == pytest.approx((T * volumes)[0, 5:].sum() * 1025 * 3994)
    weights = ocean.grid.volumes(U_FACE) * (1.0 * mask + np.roll(mask, 1, 1))
    expected = np.average(ocean.u.to_numpy(), weights=weights)
    assert value(BoxMean("u", mask=mask), ocean) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VolumeTransport(x=(0, 1), y=(0, 1)), "a section is one"),
        (lambda: VolumeTransport(y=60), "does not lie within"),
        (lambda: VolumeTransport(y=0, x=(90, 120)), "crosses no sea"),
        (lambda: BoxMean("T", mask=np.full((8, 12), 3)), "from 0 to 1"),
        (lambda: BoxMean("T", mask=np.zeros((8, 12))), "leaves no sea"),
    ],
)
def test_refusals(ocean, make, message):
    with pytest.raises(ValueError, match=message):
        value(make(), ocean)
