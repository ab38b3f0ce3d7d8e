"""A run with a start date lines up its inputs, observations, windows and files by date."""

import warnings

import cftime
import numpy as np
import pandas as pd
import pytest
import release
import xarray as xr
from numpy.testing import assert_allclose
from oceans import plane, rough_world

from undertow.experiments import (
    Control,
    Experiment,
    Measure,
    Misfit,
    attribute,
    observe,
    sensitivity,
    tune,
)
from undertow.experiments.plots.reports import pictures
from undertow.kernels import CPU
from undertow.model import (
    DAY,
    NetCDFWriter,
    Simulation,
    TimeSeries,
    WindStress,
    load_restart,
    read_field,
    read_observations,
    save_restart,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DT = 600.0
START = pd.Timestamp("2020-03-01")
SITE = {"x": [100.0], "y": [10.0]}


def after(steps):
    return START + pd.Timedelta(seconds=steps * DT)


def maps(times, values=None, **clock):
    values = np.reshape(np.arange(len(times)) if values is None else values, (-1, 1, 1))
    nodes = {"time": ("time", times, clock), "lat": [-90.0, 90], "lon": [0.0, 180]}
    return xr.DataArray(values * np.ones((2, 2)), nodes, ("time", "lat", "lon"), "taux")


def windy(taux, tauy=0.0):
    return rough_world(wind_stress=WindStress(taux, tauy))


def dated(model, steps=4, **options):
    return Simulation(model, dt=DT, stop_time=steps * DT, **{"start_date": START} | options)


@pytest.fixture
def wind():
    return maps(pd.to_datetime(["2020-02-28", "2020-03-02"]), [-0.2, 0.1])


def test_a_dated_run_is_the_run_with_its_times_worked_out(wind):
    expected = Simulation(windy(TimeSeries([-2 * DAY, DAY], [-0.2, 0.1])), dt=DT, stop_time=4 * DT)
    expected.run()
    undecoded = maps([58.0, 61], [-0.2, 0.1], units="days since 2020-01-01")
    for taux in (
        wind,
        read_field(wind),
        undecoded,
        TimeSeries(["2020-02-28", "2020-03-02"], [-0.2, 0.1]),
    ):
        model = Simulation(windy(taux), dt=DT, start_date=START, stop_time=after(4)).run()
        assert_allclose(model.u.to_numpy(), expected.model.u.to_numpy(), atol=1e-14)
        assert str(model.date) == str(after(4))


def test_calendars():
    data = maps(pd.date_range("2020-02-28", periods=3))
    with pytest.warns(UserWarning, match="1 records of taux are left out"):
        model = dated(windy(data), calendar="noleap").model
    assert model.wind_stress.taux.times == (-DAY, 0)
    model = dated(windy(data), start_date=cftime.datetime(2020, 2, 30, calendar="360_day")).model
    assert model.wind_stress.taux.times == (-2 * DAY, -DAY, DAY)


def test_a_climatology_follows_the_months_of_any_year():
    months = read_field(maps(np.arange(12) + 0.5, units="months since 0000-01-01"))
    series = dated(
        windy(months), start_date="1999-07-16 12:00", calendar="noleap"
    ).model.wind_stress.taux
    assert series.times[6] == 0 and series.times[7] == 31 * DAY and series.period == 365 * DAY


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start_date": "2021-01-01"}, "covers 2020-02-28 to 2020-03-02, but the run is from 2021"),
        ({"start_date": "2020-02-30"}, "standard calendar has no date"),
        ({"start_date": "03/01/2020"}, "is not a date"),
        ({"calendar": "lunar"}, "calendar must be one of"),
        ({"start_date": None, "calendar": "noleap"}, "needs a start_date"),
    ],
)
def test_refusals(wind, options, cause):
    with pytest.raises(ValueError, match=cause):
        dated(windy(wind), **options).run()


def test_inputs_of_different_dates_without_a_start_date(wind):
    later = wind.assign_coords(time=wind.time + np.timedelta64(365, "D"))
    with pytest.warns(UserWarning, match="give the simulation a start_date"):
        model = dated(windy(wind, later), 1, start_date=None).run()
    assert model.wind_stress.tauy.times == (0, 3 * DAY) and model.date is None


def test_a_restart_keeps_its_date(wind, tmp_path):
    save_restart(dated(windy(wind), 2).run(), tmp_path / "restart.nc")
    unbroken = dated(windy(wind)).run()
    for options in ({"start_date": None}, {"start_date": after(1)}):
        load_restart(model := windy(wind), tmp_path / "restart.nc")
        Simulation(model, dt=DT, stop_time=after(4), **options).run()
        assert_allclose(model.u.to_numpy(), unbroken.u.to_numpy(), atol=1e-14)
    with pytest.raises(ValueError, match="before the start_date"):
        dated(model, start_date="2020-03-02")


def test_observations_and_windows(wind):
    def J(objective):
        return float(Experiment(simulation=simulation, objective=objective).evaluate({}))

    simulation = dated(windy(wind))
    (value,) = observe(simulation, "eta", SITE | {"time": [2.5 * DT]})
    table = pd.DataFrame(SITE | {"time": [after(2.5)], "value": [value + 3]})
    for observations in (table, read_observations(table), read_observations(table, start="2001")):
        assert J(Misfit("eta", observations)) == pytest.approx(9)
    with pytest.raises(ValueError, match=r"outside the run, 2020-03-01 to .* from 1999-01-01"):
        J(Misfit("eta", table.assign(time=pd.Timestamp("1999-01-01"))))
    assert J(Misfit("eta", maps([after(1), after(3)]))) == J(Misfit("eta", maps([DT, 3 * DT])))
    assert J(Misfit("eta", read_field(maps([after(1)])))) == J(Misfit("eta", maps([DT])))
    # The states after steps 2 and 3 stand for the window.
    assert J(Measure(lambda model: model.time, window=(after(1), after(3)))) == pytest.approx(
        2.5 * DT
    )
    with pytest.raises(ValueError, match="must be a part of the run"):
        J(Measure(lambda model: model.time, window=(after(1), after(5))))


def test_output_has_dates_and_claims_only_what_holds(wind, tmp_path):
    for name, start in (("dated.nc", START), ("plain.nc", None)):
        writer = NetCDFWriter(tmp_path / name, 2 * DT, fields="eta", mean=True)
        dated(windy(wind), start_date=start, callbacks=[writer]).run()
    output, plain = (xr.load_dataset(tmp_path / name) for name in ("dated.nc", "plain.nc"))
    assert [*output.time_bounds[1].values] == [
        after(2),
        after(4),
    ] and output.Conventions == "CF-1.8"
    assert plain.time.units == "s" and "Conventions" not in plain.attrs
    assert "eta.png" in pictures(output)


@pytest.mark.validation
@pytest.mark.parametrize("kind", ["shallow_water", "plane", "hydrostatic", "spectral"])
def test_dated_files_pass_the_compliance_checker(kind, wind, tmp_path):
    from compliance_checker.runner import CheckSuite, ComplianceChecker

    warnings.simplefilter("ignore")  # These random states are noisy.
    builders = release.MODELS | {"shallow_water": lambda arch: windy(wind), "plane": plane}
    model = builders[kind](CPU())
    dt = 0.2 * model.max_stable_dt()
    writers = [NetCDFWriter(tmp_path / f"{mean}.nc", dt, mean=mean) for mean in (False, True)]
    simulation = Simulation(model, dt=dt, stop_time=3 * dt, start_date=START, callbacks=writers)
    forcings = [name for name, p in model.parameters().items() if p.is_forcing][:2]
    field = model.primary_field
    objective = Measure(lambda model: (model.field(field) ** 2).sum(), window=dt)
    experiment = Experiment(simulation=simulation, objective=objective, controls=[*forcings, field])
    (gradients := sensitivity(experiment, bins=3)).to_netcdf(tmp_path / "gradients.nc")
    tune(experiment, iterations=1, path=tmp_path / "tuning.nc")
    tune(experiment, iterations=2, path=tmp_path / "tuning.nc", resume=True)
    if kind in ("plane", "hydrostatic"):
        y, x = (np.full(2, np.mean(ends)) for ends in model.grid.bounds)
        gauge = Misfit(field, {"x": x, "y": y, "time": [dt, 2 * dt], "value": [0.0, 0.1]})
        fitted = Experiment(
            simulation=simulation,
            objective=gauge + Misfit("u", 0.1),
            controls=[Control(name, uniform=True, prior=1) for name in ("gravity", field)],
            held_out=gauge,
            predictions=objective,
        )
        tune(fitted, 1, path=tmp_path / "errors.nc", uncertainty=True, hessian="gauss-newton")
    simulation.run()
    if kind == "shallow_water":
        opened = xr.load_dataset(tmp_path / "gradients.nc")
        gust = TimeSeries([START - pd.Timedelta(days=1), START + pd.Timedelta(days=1)], [-1.0, 1.0])
        expected = attribute(gradients, taux=lambda x, y, t: t / DAY).dJ
        assert float(attribute(opened, taux=gust).dJ) == pytest.approx(float(expected))

    CheckSuite.load_all_available_checkers()
    for file in tmp_path.glob("*.nc"):
        report = tmp_path / "report.txt"
        is_passed, has_crashed = ComplianceChecker.run_checker(
            str(file), ["cf:1.8"], 0, "lenient", output_filename=str(report)
        )
        assert is_passed and not has_crashed, f"{file.name}: {report.read_text()}"
