"""Objectives against sums made in NumPy."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oceans import rough_world
from stratified import DT, SHAPE, busy_sphere

from undertow.experiments import (
    BoxMean,
    Energy,
    Experiment,
    HeatContent,
    Measure,
    Misfit,
    Overturning,
    PointValue,
    SectionTransport,
    check,
    observe,
    sensitivity,
)
from undertow.experiments.objectives.stencils import sizes_in_box
from undertow.kernels import CPU
from undertow.model import U_FACE, LatitudeLongitudeGrid, Simulation, TimeSeries


def simulation(model, steps=3.5):
    return Simulation(model, dt=DT, stop_time=steps * DT)


def value(model, objective):
    return float(Experiment(simulation=simulation(model), objective=objective).evaluate({}))


@pytest.fixture
def model():
    return busy_sphere(CPU())


@pytest.fixture
def states(model):
    """At 0, 1, 2, 3 and 3.5 steps."""
    copy = model.with_parameters()
    found = [copy.to_xarray()]
    callbacks = [lambda model: found.append(model.to_xarray())]
    Simulation(copy, dt=DT, stop_time=3.5 * DT, callbacks=callbacks).run()
    return xr.concat(found, "time")


def test_boxes(model, states):
    T, volumes = states["T"].fillna(0).to_numpy(), model.grid.volumes()
    # Across the seam, with half of the last column, and the top 75 m.
    sizes = np.minimum(model.grid.thicknesses(), np.reshape([50, 25, 0, 0], (4, 1, 1)))
    sizes *= model.grid.areas() * [1, 0.5, 0, 0, 0, 0, 0, 0]
    box = {"x": (359, 3), "z": (-75, 0)}
    assert value(model, BoxMean("T", **box)) == pytest.approx((T[-1] * sizes).sum() / sizes.sum())
    mean = (0.5 * T[2] + T[3] + 0.5 * T[4]) / 2
    expected = 1025 * 3994 * (mean * volumes).sum()
    assert value(model, HeatContent(window=2 * DT)) == pytest.approx(expected, rel=1e-13)


def test_energy(model, states, arch):
    end, grid = states.isel(time=-1), model.grid
    kinetic = sum((end[n] ** 2 * grid.volumes(getattr(model, n).location)).sum() for n in "uv")
    # Cells are thicker than their faces, where the floor is rough.
    assert 1 < value(model, Energy()) / (1025 / 2 * float(kinetic)) < 2
    world = rough_world(arch, u=0, v=0, eta=0.5, wind_stress=None)
    areas = world.grid.areas()[world.grid.is_wet()].sum()
    assert value(world, Energy(potential=True)) == pytest.approx(1025 * 9.80616 * 0.125 * areas)


def test_a_point_and_a_sum(model, states):
    end, point = states.isel(time=-1), {"lon": 4.5, "lat": 33.4}
    eta, w = end.eta.interp(point).item(), end.w.interp(point | {"z_w": -10}).item()
    objective = PointValue("eta", 4.5, 33.4) / 2 - 3 * PointValue("w", 4.5, 33.4, -10)
    objective += Measure(lambda model: model.v.sum())
    assert value(model, objective) == pytest.approx(eta / 2 - 3 * w + float(end.v.sum()))
    units, name = objective.labels(model)
    assert units == "1" and name.startswith("0.5 x sea-surface height at a point - 3 x upward")


def test_scattered_observations(model, states):
    table = pd.DataFrame(
        {
            "x": [4.5, 364.5, 4.5, 4.5, 4.5, 40, 4.5],
            "y": 33.4,
            "z": -40.0,
            "time": np.array([3.2, 0, 1.5, np.nan, 9, 1, 1]) * DT,
            "value": [1, 2, 3, 4, 5, 6, np.nan],
            "error": [2, *[np.nan] * 6],
        }
    )
    series = states["T"].interp(lon=4.5, lat=33.4, z=-40)
    expected = series.interp(time=table.time[:4].fillna(3.5 * DT).to_numpy()).to_numpy()
    found = observe(simulation(model), "T", table)
    np.testing.assert_allclose(found[:6], [*expected, np.nan, np.nan], rtol=1e-13)
    with pytest.warns(UserWarning, match="1 missing; 1 outside the grid; 1 outside the run"):
        J = value(model, Misfit("T", table, error=0.5))
    assert pytest.approx((((expected - [1, 2, 3, 4]) / [2, 0.5, 0.5, 0.5]) ** 2).sum()) == J


def test_gridded_observations_with_gaps(model, states):
    random = np.random.default_rng(0)
    data = np.where(random.random((2, *SHAPE)) < 0.3, np.nan, random.normal(10, 1, (2, *SHAPE)))
    T, errors = states["T"].to_numpy(), random.uniform(1, 2, SHAPE)
    expected = np.nansum(((T[[1, 3]] - data) / errors) ** 2)
    labelled = states["T"][[1, 3]].copy(data=data)
    for observations in (TimeSeries([DT, 3 * DT], data), labelled):
        assert value(model, Misfit("T", observations, error=errors)) == pytest.approx(expected)
    expected = np.nansum(((T[3] + T[4]) / 2 - data[0]) ** 2)
    assert value(model, Misfit("T", data[0], window=DT)) == pytest.approx(expected)


def test_a_map_is_compared_with_one_level(model, states):
    T = states["T"][-1].drop_vars("time")
    for level, observed in ((0, T[0].drop_vars("z")), (0, T[0].to_numpy()), (2, T[2])):
        assert value(model, Misfit("T", observed + 1)) == pytest.approx(T[level].count().item())


def test_either_sign_of_z(model):
    for objectives in (
        [BoxMean("T", z=z) for z in ((-100, 0), (100, 0), (-100, 50), (-100, np.inf))],
        [Overturning(5, 34, depth=depth) for depth in (400, -400)],
    ):
        assert len({float(objective.diagnostic(model)(model)) for objective in objectives}) == 1


def test_every_objective_differentiates(model):
    table = {"x": [4.5, 9], "y": [33.4, 37], "time": [1000, 2000], "value": [0.1, 0.2]}
    objective = sum(
        [
            BoxMean("w", y=(32, 37), window=DT) * 1e4,
            HeatContent(z=(0, 100)) * 1e-22,
            Energy(potential=True) * 1e-16,
            Misfit("u", table),
        ]
    )
    controls = ["T", "u", "heat_flux", "density"]
    assert check(
        Experiment(simulation=simulation(model), objective=objective, controls=controls)
    ).passed.all()


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (BoxMean("salt"), "no field `salt`"),
        (BoxMean("T", y=(50, 60)), "holds no sea"),
        (PointValue("T", 5, 50), "not in the sea"),
        (SectionTransport(4, -35), "crosses no sea"),
        (SectionTransport((2, 8), 35), "at one `x`"),
        (Misfit("T", {"x": [1], "y": [1]}), "need a column `value`"),
        (Misfit("T", np.nan), "no observation of T can be used"),
        (Misfit("T", 1.0, error=0), "must be positive"),
        (lambda model: model.u, "must give one number"),
        ("T", "not an objective"),
    ],
)
def test_bad_objectives(model, objective, message):
    with pytest.raises(ValueError, match=message):
        value(model, objective)


def test_a_control_that_j_does_not_depend_on(model):
    experiment = Experiment(
        simulation=simulation(model), objective=BoxMean("T"), controls=["decay_rate", "T"]
    )
    with pytest.warns(UserWarning, match="does not depend on the control `decay_rate`"):
        sensitivity(experiment)


def test_every_face_of_a_re_entrant_sector_has_its_whole_weight():
    grid = LatitudeLongitudeGrid(
        CPU(), (3, 6), longitude=(0, 60), latitude=(-60, -30), topology=("bounded", "periodic")
    )
    whole, east = (sizes_in_box(grid, U_FACE, x, None, None) for x in (None, (30, 60)))
    np.testing.assert_allclose(whole, grid.areas(U_FACE))
    np.testing.assert_allclose(east[0] / whole[0], [0.5, 0, 0, 0.5, 1, 1])
