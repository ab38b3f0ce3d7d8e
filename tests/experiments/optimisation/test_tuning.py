"""Tuning finds known answers, in any units, and survives blow-ups and interruptions."""

import dataclasses

import numpy as np
import pytest
import xarray as xr
from stratified import DT, busy_sphere

from undertow.experiments import BoxMean, Control, Experiment, Misfit, Problem, tune
from undertow.experiments.cli import main
from undertow.experiments.gallery import column_mixing, double_gyre, gyre_twin, heat_flux
from undertow.kernels import CPU
from undertow.model import Simulation, SimulationError


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def twin():
    """The double gyre's drag and viscosity, from its final sea level."""
    gyre = double_gyre.experiment(days=1, resolution=2, dt=600)
    truth = gyre.simulation.model.with_parameters(drag=5e-3, viscosity=2e4)
    dataclasses.replace(gyre.simulation, model=truth).run()
    controls = [Control("drag", log=True), Control("viscosity")]
    return dataclasses.replace(gyre, objective=Misfit("eta", truth.eta), controls=controls)


@pytest.mark.parametrize("factor", [1e-15, 1e15])
def test_the_units_of_j_do_not_matter(twin, factor):
    history = tune(dataclasses.replace(twin, objective=factor * twin.objective), 40)
    assert [float(history.drag), float(history.viscosity)] == pytest.approx([5e-3, 2e4], rel=1e-3)
    assert (np.diff(history.cost) < 0).all() and history.drag_history[0] == 2e-3
    assert twin.simulation.model.iteration == 0


def test_bounds_hold(twin):
    controls = [
        Control("drag", log=True, bounds=(None, 3e-3)),
        Control("viscosity", bounds=(0, 1e4)),
    ]
    history = tune(dataclasses.replace(twin, controls=controls))
    assert [float(history.drag), float(history.viscosity)] == pytest.approx([3e-3, 1e4])


def test_it_steps_back_from_a_blow_up(twin, monkeypatch):
    terms = Experiment.terms

    def fragile(self, controls):
        if controls["drag"] > 5.2e-3 or controls["viscosity"] > 2.01e4:
            raise SimulationError("the run blew up")
        return terms(self, controls)

    monkeypatch.setattr(Experiment, "terms", fragile)
    history = tune(twin, 60)
    assert history.trial_terms.isnull().any() and history.cost.notnull().all()
    assert float(history.drag) == pytest.approx(5e-3, rel=0.01)


def test_an_interruption_loses_at_most_one_iteration(twin, monkeypatch):
    whole, evaluate, calls = tune(twin, 8), Problem.evaluate, []

    def counted(self, x):
        calls.append(x)
        if len(calls) == int(whole.evaluations[4]) + 1:
            raise KeyboardInterrupt
        return evaluate(self, x)

    monkeypatch.setattr(Problem, "evaluate", counted)
    with pytest.raises(KeyboardInterrupt):
        tune(twin, 8, path="a/tuning.nc")
    xr.testing.assert_equal(xr.load_dataset("a/tuning.nc").cost, whole.cost[:5])
    with pytest.raises(FileExistsError):
        tune(twin, 8, path="a/tuning.nc")
    with pytest.raises(ValueError, match="another experiment"):
        tune(
            dataclasses.replace(twin, objective=2 * twin.objective), path="a/tuning.nc", resume=True
        )
    xr.testing.assert_equal(tune(twin, 8, path="a/tuning.nc", resume=True), whole)
    assert len(calls) == whole.sizes["trial"] + 1
    xr.testing.assert_equal(tune(twin, 2, path="a/tuning.nc", resume=True), whole)


def test_a_prior_gives_the_least_squares_answer(twin):
    linear = dataclasses.replace(twin.simulation.model, linear=True)
    simulation = dataclasses.replace(twin.simulation, model=linear)
    diagnostic = {"x": [5.0], "y": [40.0], "value": [0.0]}
    objective, controls = Misfit("eta", diagnostic, error=1e-3), [Control("taux", prior=0.02)]
    experiment = Experiment(simulation=simulation, objective=objective, controls=controls)
    problem = Problem(experiment)
    J, gradient = problem.value_and_gradient(problem.start)
    # With one observation, J is (a + b.x)², and the cost adds x.x.
    assert float(tune(experiment).cost[-1]) == pytest.approx(
        J / (1 + gradient @ gradient / (4 * J))
    )


def test_the_gradient_of_every_kind_of_control():
    controls = [
        Control("T", smoothing=3e5, prior=0.1),
        Control("heat_flux", steady=True, prior=50),
        Control("taux", bounds=(-1, 1)),
        Control("diffusivity", log=True, uniform=True),
        Control("tauy", patterns=[1.0, lambda x, y: y / 30]),
        Control("eta", scale=0.01),
        "viscosity",
    ]
    simulation = Simulation(busy_sphere(CPU()), dt=DT, stop_time=3 * DT)
    objective = 1e4 * BoxMean("u", x=(2, 7), y=(32, 37), z=(0, -50))
    problem = Problem(Experiment(simulation=simulation, objective=objective, controls=controls))
    random = np.random.default_rng(0)
    x = 0.01 * random.normal(size=problem.start.size)
    gradient, sizes = (
        problem.value_and_gradient(x)[1],
        [v.size for v in problem.variations.values()],
    )
    for n in range(len(controls)):
        d = (np.repeat(range(len(sizes)), sizes) == n) * np.sign(gradient) * 1e-5
        up, down = (problem.value_and_gradient(x + sign * d)[0] for sign in (1, -1))
        assert (up - down) / 2 == pytest.approx(gradient @ d, rel=1e-5), controls[n]
    change = np.asarray(problem.values(x)["heat_flux"]) - np.asarray(simulation.model.heat_flux)
    assert np.ptp(change, axis=0).max() < 1e-12 < np.abs(change).max()


def test_smoothing_keeps_the_size_and_does_not_cross_land(twin):
    grid = twin.simulation.model.grid
    land = np.tile(np.arange(15) == 7, (15, 1))
    walled = type(grid)(grid.arch, grid.shape, longitude=(0, 30), latitude=(20, 50), land=land)
    model = dataclasses.replace(twin.simulation.model, grid=walled)
    experiment = Experiment(
        simulation=dataclasses.replace(twin.simulation, model=model),
        objective=BoxMean("eta"),
        controls=[Control("eta", smoothing=3e5, prior=2.0)],
    )
    problem = Problem(experiment)
    spike = problem.values(np.arange(210) == 7 * 14 + 5)["eta"].to_numpy()
    assert (spike[:, :7] > 0).all() and not spike[:, 7:].any()
    noises = np.random.default_rng(1).normal(size=(40, 210))
    assert np.std([problem.values(x)["eta"].to_numpy()[~land] for x in noises]) == pytest.approx(
        2, rel=0.1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "dragg"}, "did you mean `drag`"),
        ({"name": "drag", "bounds": (1, 2)}, "starts outside"),
        ({"name": "taux", "log": True}, "must start above 0"),
        ({"name": "drag", "smoothing": 1e5}, "is one number"),
        ({"name": "taux", "prior": 0}, "must be positive"),
    ],
)
def test_bad_controls(twin, options, message):
    with pytest.raises(ValueError, match=message):
        tune(dataclasses.replace(twin, controls=[Control(**options)]))


def test_the_command(tmp_path, capsys):
    command = ["tune", "column-mixing", "--set", "dt=600"]
    assert main([*command, "--iterations", "1"]) == 0
    assert main([*command, "--out", "results/column-mixing"]) == 1
    assert main([*command, "--iterations", "2", "--resume"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("iteration 0:") == 1 and "the truth is 0.0001" in printed
    assert xr.load_dataset("results/column-mixing/tuning.nc").sizes["iteration"] == 3
    assert main([*command, "--out", "results/column-mixing", "--overwrite", "--iterations", "0"])
    assert main([*command, "--iterations", "0"]) == 1
    left = {str(path.relative_to(tmp_path / "results")) for path in tmp_path.glob("results/*/*")}
    assert left == {"column-mixing/tuning.nc", "column-mixing/tuning.png"}
    assert len([*tmp_path.glob("results/*")]) == 1


@pytest.mark.validation
@pytest.mark.parametrize("start", [(0.1, 1e-3), (10, 1e-5), (0.1, 1e-5), (10, 1e-3)])
def test_column_mixing(start):
    history = tune(column_mixing.experiment(0.5, *start))
    found = [float(history[name]) for name in column_mixing.TRUTH]
    print(f"\nFrom {start}: {found} in {history.sizes['trial']} gradients")
    assert found == pytest.approx([1, 1e-4], rel=0.01) and history.sizes["trial"] <= 50


@pytest.mark.validation
def test_gyre_twin():
    history = tune(gyre_twin.experiment(noise=0))
    assert [float(history.drag), float(history.viscosity)] == pytest.approx([5e-4, 2e4], rel=0.01)


@pytest.mark.validation
def test_heat_flux(earth):
    history = tune(heat_flux.experiment())
    assert history.J_1[-1] < history.J_1[0] / 2
