"""Objectives that read the original model, observations that are left out, and clocks."""

import dataclasses

import numpy as np
import pytest
import xarray as xr

from undertow.experiments import (
    BoxMean,
    Control,
    Experiment,
    Misfit,
    attribute,
    observe,
    sensitivity,
    tune,
)
from undertow.experiments.gallery import double_gyre
from undertow.experiments.objectives.base import Objective
from undertow.kernels.runtime import dispatch
from undertow.model import LinearDrag, Simulation, SimulationError, TimeSeries, WindStress

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DT = 600


def gyre(start=0, steps=6, **changes):
    model = double_gyre.experiment(resolution=2).simulation.model
    model = dataclasses.replace(model, time=start * DT, **changes)
    return Simulation(model, dt=DT, stop_time=(start + steps) * DT)


def J(simulation, objective, controls=("drag",)):
    experiment = Experiment(simulation=simulation, objective=objective, controls=controls)
    values = {name: value * 1.0 for name, value in experiment.control_values().items()}
    return float(experiment.evaluate(values))


def test_an_objective_that_reads_the_original_is_refused_where_that_differs():
    model = (simulation := gyre()).model
    eta, depth = model.eta, model.depth
    for name, objective in {
        "model.eta": lambda m: (model.eta**2).sum(),
        "eta": lambda m: ((m.eta - eta) ** 2).sum(),
        "model.time": lambda m: m.eta.sum() * model.time,
        "model.drag.coefficient": lambda m: m.eta.sum() * model.drag.coefficient,
        "model.u": lambda m: model.kinetic_energy().sum(),
    }.items():
        with pytest.raises(SimulationError, match=f"the objective reads `{name}`"):
            J(simulation, objective)

    def harmless(m):
        weights = np.ones(model.eta.shape) * model.grid.is_wet() * model.gravity
        return (m.eta**2 * depth * weights).sum()

    assert J(simulation, harmless) == J(simulation, lambda m: (m.eta**2 * 1e3 * m.gravity).sum())
    with pytest.raises(SimulationError, match="reads `depth`"):
        J(simulation, harmless, ["depth"])


def test_the_original_may_give_what_the_copy_shares():
    def area(of):
        return float(of.grid.areas().sum())

    @dataclasses.dataclass
    class Log:
        model: object
        rows: list

        def __call__(self, running):
            self.rows.append((running.time, self.model.grid.shape))

    model = (simulation := gyre()).model
    expected = J(simulation, lambda m: (m.u**2).sum()) / area(model)
    simulation.callbacks = [Log(model, [])]
    assert J(simulation, lambda m: (m.u**2).sum() / area(model)) == expected


def test_a_view_of_the_original_is_refused_in_any_objective():
    class Mine(Objective):
        def diagnostic(self, model):
            return lambda m: row.sum()

    row = (simulation := gyre()).model.u[2]
    for objective in (Mine(), lambda m: row.sum()):
        with pytest.raises(SimulationError, match="the objective reads `row`"):
            J(simulation, objective)


def test_a_callback_that_uses_the_original_is_refused():
    def damp(_):
        model.u *= 0.5

    def set_drag(_):
        model.drag = LinearDrag(1e-3)

    model = (simulation := gyre()).model
    for callback, message in ((damp, r"reads `model\.u`"), (set_drag, "changed the original")):
        simulation.callbacks = [callback]
        with pytest.raises(SimulationError, match=message):
            J(simulation, BoxMean("eta"), ["depth"])


def test_observations_that_are_left_out_are_counted_by_cause():
    simulation = gyre()
    land = np.arange(15) < 3
    grid = type(old := simulation.model.grid)(
        old.arch, old.shape, longitude=(0, 30), latitude=(20, 50), land=np.tile(land, (15, 1))
    )
    simulation = gyre(grid=grid)
    table = {
        "x": [15, 15, 40, 15, 1, 1, 1, 15, 15, 15, 15],
        "y": [35, 35, 35, 70, 35, 30, 25, 35, 35, 35, 35],
        "time": [DT] * 7 + [-DT, 7 * DT, 8 * DT, 9 * DT],
        "value": [1, np.nan] + [1] * 9,
    }
    counts = "uses 1 .* 1 missing; 2 outside the grid; 3 on land.*; 4 outside the run"
    with pytest.warns(UserWarning, match=counts) as caught:
        assert J(simulation, Misfit("eta", table)) == pytest.approx(1, rel=1e-3)
    assert [warning.filename for warning in caught] == [__file__]
    (values := np.ones(grid.shape))[0, -1] = np.inf
    with pytest.warns(UserWarning, match="uses 179 .* 1 infinite; 45 on land"):
        J(simulation, Misfit("eta", values))


def test_a_table_repeats_with_its_period():
    times = xr.Variable("time", [0.5 * DT, 2.5 * DT], {"period": 4 * DT})
    table = xr.Dataset({"value": ("time", [1.0, 10.0])}, {"time": times})
    table["x"], table["y"] = 15 + 0 * table.value, 35 + 0 * table.value
    assert J(gyre(wind_stress=WindStress(0.0)), Misfit("eta", table)) == pytest.approx(2 + 100)


@pytest.mark.parametrize("as_data", [False, True])
def test_observations_repeat_with_their_period(as_data):
    simulation = gyre(start=9, steps=7, wind_stress=WindStress(0.0))
    observed = TimeSeries([0, 2.5 * DT], [1.0, 10.0], period=4 * DT)
    if as_data:
        observed = simulation.model.with_parameters(taux=observed).wind_stress.taux.to_xarray()
    # The first record recurs at steps 12 and 16, and the second at 10.5 and 14.5.
    assert J(simulation, Misfit("u", observed)) == pytest.approx(15 * 14 * 2 * (1 + 100))


def test_many_observation_times_share_a_few_plans():
    def count_plans():
        return sum(len(variants.plans) for variants in dispatch._traces.values())

    simulation, states = gyre(steps=200), []
    times = np.sort(np.random.default_rng(0).uniform(0, 200 * DT, 1000))
    table = {"x": 0 * times + 5, "y": 0 * times + 35, "time": times}
    observe(gyre(), "eta", table)
    before, found = count_plans(), observe(simulation, "eta", table)
    assert count_plans() - before < 15
    simulation.callbacks = [lambda model: states.append(model.eta.to_numpy()[7, 2])]
    clock = simulation.times
    simulation.run()
    np.testing.assert_allclose(found, np.interp(times, clock, [0, *states]), rtol=1e-10)


@pytest.fixture(scope="module")
def later():
    """The sensitivity of a run over steps 100 to 106, with one bin a step."""
    objective = BoxMean("u", x=(10, 20), y=(30, 40))
    return sensitivity(
        Experiment(simulation=gyre(start=100), objective=objective, controls=["taux"]), bins=6
    )


def test_an_anomaly_on_either_clock(later):
    def pulse(start):
        return lambda x, y, t: 1.0 * (start + 2 * DT < t < start + 3 * DT)

    def dJ(anomaly, **options):
        return float(attribute(later, taux=anomaly, **options).dJ)

    expected = pytest.approx(float(later.dJ_dtaux_by_time[2].sum()))
    assert dJ(pulse(100 * DT)) == dJ(pulse(0), time_origin="run") == expected
    assert dJ(pulse(0), time_origin="model") == 0
    with pytest.warns(UserWarning, match="taken to count from there"):
        assert dJ(pulse(0)) == expected

    ramp = xr.DataArray([0, 6.0], {"time": [0, 6 * DT]})
    expected = pytest.approx(dJ(lambda x, y, t: t / DT, time_origin="run"))
    assert dJ(ramp.assign_coords(time=ramp.time + 100 * DT)) == expected
    with pytest.warns(UserWarning, match="taken to count from there"):
        assert dJ(ramp) == expected
    with pytest.warns(UserWarning, match="taken to be on the model's clock"):
        assert dJ(lambda x, y, t: t / DT - 100) == expected
    for doubtful in (lambda x, y, t: (t / DT) ** 3, TimeSeries([0, 103 * DT], [0.0, 1.0])):
        with pytest.warns(UserWarning, match="taken to be on the model's clock"):
            dJ(doubtful)


def test_an_anomaly_repeats_with_its_period(later):
    series = TimeSeries([0, 2 * DT], [0.0, lambda x, y: 2 + 0 * x], period=4 * DT)
    times = xr.DataArray([0, 2 * DT], dims="time", attrs={"period": 4 * DT})
    by_bin = later.dJ_dtaux_by_time.sum(["lat", "lon_u"])
    expected = float(by_bin @ xr.DataArray([0.5, 1.5, 1.5, 0.5, 0.5, 1.5], dims="time"))
    for anomaly in (series, xr.DataArray([0, 2.0], {"time": times})):
        assert float(attribute(later, taux=anomaly).dJ) == pytest.approx(expected)


def test_the_truth_of_a_series_is_taken_at_the_controls_times():
    simulation = gyre(wind_stress=WindStress(TimeSeries([0, 2 * DT, 4 * DT], [0.1] * 3)))
    experiment = Experiment(
        simulation=simulation,
        objective=Misfit("u", 0.0),
        controls=[Control("taux", prior=0.1)],
        truth={"taux": TimeSeries([0, 4 * DT], [1.0, 3.0])},
    )
    assert tune(experiment, 1).taux_truth.mean(["lat", "lon_u"]).values.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="varies in time, but the control does not"):
        tune(dataclasses.replace(experiment, simulation=gyre()))
