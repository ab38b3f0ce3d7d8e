"""Estimates and their errors, against the closed form of linear least squares."""

import dataclasses
import json

import numpy as np
import pytest
import xarray as xr
from linear_basin import DT, ERROR, UNIT_WINDS, L, basin, linearised, readings, twin

from undertow import ad
from undertow.experiments import (
    Control,
    Measure,
    Misfit,
    Penalty,
    PointValue,
    Problem,
    predict,
    tune,
)
from undertow.experiments.cli.summaries import print_tuning
from undertow.experiments.optimisation import posterior
from undertow.kernels import CPU, KernelError
from undertow.model import WindStress

WINDS = [Control("taux", uniform=True, prior=0.05), Control("tauy", uniform=True)]
PRECISION = np.diag([0.05**-2, 0])
START = np.array([0.1, 0.05])


def closed_form(jacobian, innovations, precision):
    covariance = np.linalg.inv(jacobian.T @ jacobian + precision)
    return covariance @ jacobian.T @ innovations, covariance


def assert_winds(result, change, covariance):
    std = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose([result.taux, result.tauy], START + change, rtol=1e-6)
    np.testing.assert_allclose([result.taux_std, result.tauy_std], std, rtol=1e-6)
    np.testing.assert_allclose(result.correlation, covariance / np.outer(std, std), atol=1e-6)


@pytest.mark.parametrize("hessian", [None, "gauss-newton"])
def test_one_case_with_its_fit_and_a_prediction(hessian, tmp_path):
    corner = PointValue("eta", L / 12, L / 12)
    experiment = twin(WINDS, predictions=corner)
    tune(experiment, uncertainty=True, hessian=hessian, path=tmp_path / "tuning.nc")
    result = xr.load_dataset(tmp_path / "tuning.nc")
    jacobian, innovations = linearised(experiment, UNIT_WINDS)
    change, covariance = closed_form(jacobian, innovations, PRECISION)
    assert_winds(result, change, covariance)
    assert ("full" in result.uncertainty) == (hessian is None) and result.warnings == "[]"
    assert float(result.taux_error_reduction) == pytest.approx(1 - result.taux_std.item() / 0.05)

    table = experiment.objective.observations
    np.testing.assert_array_equal(result.fit_1_observed, table["value"])
    np.testing.assert_array_equal(result.fit_1_x, table["x"])
    np.testing.assert_allclose(result.fit_1_before, table["value"] - ERROR * innovations)
    residuals = jacobian @ change - innovations
    np.testing.assert_allclose(result.fit_1_residual_after, residuals, atol=1e-5)
    assert float(result.fit_1_chi_squared[-1]) == pytest.approx(np.mean(residuals**2))
    assert result.fit_1_observed.term == "gauges 0" and result.fit_1_used == 12

    point = {"x": [L / 12], "y": [L / 12]}
    first, *moved = (readings(experiment.simulation, point, **v)[0] for v in [{}, *UNIT_WINDS])
    slopes = np.array(moved) - first
    expected = first + slopes @ change, np.sqrt(slopes @ covariance @ slopes)
    np.testing.assert_allclose([result.prediction_1, result.prediction_1_std], expected, rtol=1e-6)
    later = predict(result, experiment, corner)
    np.testing.assert_allclose([later.J, later.J_std, later.J_start], [*expected, first], rtol=1e-6)
    other = [dataclasses.replace(WINDS[0], prior=0.5), WINDS[1]]
    with pytest.raises(ValueError, match="`taux` has other options"):
        predict(result, dataclasses.replace(experiment, controls=other))


@pytest.mark.parametrize("workers", [1, 2])
def test_several_cases_of_which_one_is_held_out(workers):
    cases = [
        twin(WINDS, title="a"),
        twin(WINDS[::-1], basin(depth=100), seed=1, title="b", held_out=twin([], seed=3).objective),
        twin(WINDS, seed=2, title="c", held_out=True),
    ]
    result = tune(cases, tolerance=1e-14, uncertainty=True, workers=workers)
    *fitted, (jacobian, innovations) = (linearised(case, UNIT_WINDS) for case in cases)
    change, covariance = closed_form(*map(np.concatenate, zip(*fitted, strict=True)), PRECISION)
    assert_winds(result, change, covariance)
    path = np.transpose([result.taux_history, result.tauy_history]) - START
    scores = ((path @ jacobian.T - innovations) ** 2).sum(axis=1)
    np.testing.assert_allclose(result.held_out_4, scores, rtol=1e-9)
    np.testing.assert_allclose(result.held_out, result.held_out_3 + result.held_out_4)
    np.testing.assert_allclose(result.J, result.J_1 + result.J_2)
    assert (result.J_2.long_name, result.J_2.case) == ("gauges 1", "b")
    assert [result[f"{fit}_observed"].held_out for fit in result.fits.split()] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"controls": [Control("taux", uniform=True, prior=1)]}, "`prior` differs"),
        ({"controls": ["taux"]}, "differs in `Experiment`"),
        ({"simulation": basin(wind_stress=WindStress(0.2))}, "starting value differs"),
        ({"controls": ["gravity"], "held_out": True}, "only of a held-out case"),
    ],
)
def test_cases_that_disagree_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        tune([first := twin(WINDS), dataclasses.replace(first, **other)])


@pytest.mark.parametrize("modes", [None, 20])
def test_a_correlated_field_and_a_number_without_a_prior(modes):
    def prior(x, y):
        return 0.01 * (1 + x / L)

    experiment = twin([Control("eta", prior=prior, correlation_length=L / 6), WINDS[1]], count=8)
    result = tune(experiment, 300, tolerance=1e-16, uncertainty=True, modes=modes)
    assert ("Lanczos" in result.uncertainty) == bool(modes)
    problem, cells = Problem(experiment), np.eye(36).reshape(36, 6, 6)
    root = np.transpose([problem.value("eta", x).to_numpy().ravel() for x in np.eye(37)[:36]])
    jacobian, innovations = linearised(experiment, [*({"eta": c} for c in cells), UNIT_WINDS[1]])
    precision = np.pad(np.linalg.inv(root @ root.T), (0, 1))
    change, covariance = closed_form(jacobian, innovations, precision)
    np.testing.assert_allclose(
        result.eta.values.ravel(), change[:36], atol=1e-6 * abs(change).max()
    )
    found = [*result.eta_std.values.ravel(), result.tauy_std]
    np.testing.assert_allclose(found, np.sqrt(np.diag(covariance)), rtol=1e-6)
    np.testing.assert_allclose(result.eta_prior_std[0], prior(result.x, 0))


def test_the_full_hessian_of_a_nonlinear_cost_in_logarithms():
    controls = [Control("gravity", log=True, prior=0.1), Control("density", log=True, prior=0.2)]
    experiment = twin(controls)  # no values of these fit the gauges, so the residuals count
    result = tune(experiment, 50, uncertainty=True)
    tuned, h = np.array([result.gravity, result.density]), 1e-3

    def cost(shift):
        gravity, density = tuned * np.exp(h * shift)
        J = float(experiment.evaluate({"gravity": gravity, "density": density}))
        return (
            J
            + (np.log(gravity / result.gravity_start.item()) / 0.1) ** 2
            + (np.log(density / result.density_start.item()) / 0.2) ** 2
        )

    hessian = [
        [cost(a + b) - cost(a - b) - cost(b - a) + cost(-a - b) for a in np.eye(2)]
        for b in np.eye(2)
    ]
    expected = tuned * np.sqrt(np.diag(2 * np.linalg.inv(np.divide(hessian, 4 * h**2))))
    np.testing.assert_allclose([result.gravity_std, result.density_std], expected, rtol=1e-4)


def test_what_the_data_leaves_open_is_named():
    # Only the stress over the density moves the sea.
    simulation, truth = basin(wind_stress=WindStress(0.1)), {"taux": 0.15}
    controls = [Control("taux", uniform=True), "density", Control("gravity", bounds=(9.8, 9.81))]
    with pytest.warns(UserWarning) as caught:
        result = tune(twin(controls, simulation, truth=truth), uncertainty=True)
    (combination,) = json.loads(result.unconstrained)
    words = combination.split()
    assert words[:3] + words[5:7] == ["raising", "taux", "by", "raising", "density"]
    assert float(words[3]) / float(words[8]) == pytest.approx(
        float(result.taux / result.density), 0.01
    )
    assert np.isinf([result.taux_std, result.density_std]).all() and np.isfinite(result.gravity_std)
    assert json.loads(result.at_bounds) == ["gravity"]
    assert [str(warning.message) for warning in caught] == json.loads(result.warnings)

    controls = [WINDS[0], Control("density", prior=300)]
    result = tune(twin(controls, simulation, truth=truth), uncertainty=True)
    assert "raising taux by" in result.unconstrained and result.warnings == "[]"


def test_a_penalty_in_a_scaled_cost_is_a_prior_and_other_terms_count():
    experiment = twin([], basin(wind_stress=WindStress(0.0, 0.05)))
    wish = Measure(lambda model: ((model.eta[0, 0] - 0.01) / ERROR) ** 2)
    objective = experiment.objective + wish
    plain, scaled = (
        tune(
            dataclasses.replace(experiment, objective=J, controls=control),
            60,
            uncertainty=True,
            modes=29,
        )
        for J, control in [
            (
                experiment.objective
                + Misfit("eta", {"x": [0], "y": [0], "value": [0.01]}, error=ERROR),
                Control("taux", prior=0.05),
            ),
            ((objective + Penalty("taux", 0.05)) / 50, "taux"),
        ]
    )
    assert float(scaled.cost[-1]) == pytest.approx(float(plain.cost[-1]) / 50)
    np.testing.assert_allclose(scaled.taux_std, plain.taux_std, rtol=1e-6)


def sampled_errors(truncated, G, root, count):
    """Return the errors of `root @ x`, as samples correct those of a truncated posterior."""
    has_prior = np.ones(len(G), bool)
    samples = [
        posterior.paired_sample(truncated, G.dot, has_prior, lambda x: [root @ x], seed)
        for seed in range(count)
    ]
    assert all(has_converged for *_, has_converged in samples)
    rough, true = (sum(sample[n][0] ** 2 for sample in samples) for n in range(2))
    bound = truncated.pointwise(root.dot, slice(None), (root**2).sum(axis=1))
    return np.sqrt(bound * np.minimum(true / rough, 1))


def test_a_smooth_prior_with_many_observations():
    """The prior hides most entries of `x`, so they cannot show that a sample has converged."""
    size = 600
    root = np.exp(-(((np.arange(size)[:, None] - np.arange(size)) / 10) ** 2)) / 3.5
    G, has_prior = 10 * root.T @ root, np.ones(size, bool)
    exact = np.sqrt(np.diag(root @ np.linalg.solve(np.eye(size) + G, root.T)))
    few, *_ = posterior.low_rank(G.dot, has_prior, 10)
    assert np.mean(sampled_errors(few, G, root, 16) / exact) == pytest.approx(1, abs=0.1)
    enough, *_ = posterior.low_rank(G.dot, has_prior, 200, may_stop_early=True)
    assert len(enough.modes) < 150
    np.testing.assert_allclose(sampled_errors(enough, G, root, 8), exact, rtol=0.05)


def test_samples_make_up_for_a_truncated_update():
    """Every point is observed, so no few modes hold the information."""
    size, random = 400, np.random.default_rng(0)
    jacobian = np.diag(np.linspace(0, 3, size)) @ (np.eye(size) + 0.3 * np.eye(size, k=1))
    G, has_prior = jacobian.T @ jacobian, np.ones(size, bool)
    exact = np.linalg.inv(np.eye(size) + G)
    truncated, is_complete, _ = posterior.low_rank(G.dot, has_prior, 200, may_stop_early=True)
    assert len(truncated.modes) < 20
    bound = truncated.pointwise(lambda x: x, slice(None), np.ones(size))
    assert not is_complete and (bound >= np.diag(exact) - 1e-12).all()
    errors = sampled_errors(truncated, G, np.eye(size), 8) / np.sqrt(np.diag(exact)) - 1
    assert np.std(errors) < 0.1 and abs(errors.mean()) < 0.02
    g = random.normal(size=(2, size))
    found, _ = posterior.solved_covariance(truncated, G.dot, has_prior, g)
    np.testing.assert_allclose(np.diag(found), np.diag(g @ exact @ g.T), rtol=1e-4)


def test_lanczos_finds_repeated_eigenvalues():
    curvatures = np.repeat([1e6, 4, 0], [10, 10, 380])
    found, is_complete, _ = posterior.low_rank(curvatures.__mul__, np.ones(400, bool), 50)
    variances = found.pointwise(lambda x: x, slice(None), np.ones(400))
    assert is_complete and variances == pytest.approx(1 / (1 + curvatures), rel=1e-6)


def test_a_resumed_search_gains_errors_and_held_out_scores(tmp_path):
    experiment, path = twin(WINDS), tmp_path / "tuning.nc"
    tune(experiment, 2, path=path)
    scored = dataclasses.replace(experiment, held_out=twin([], seed=1).objective)
    whole = tune(scored, uncertainty=True)
    xr.testing.assert_allclose(tune(scored, path=path, resume=True, uncertainty=True), whole)
    with pytest.raises(ValueError, match="another experiment"):
        wider = [dataclasses.replace(WINDS[0], prior=None, scale=0.05), WINDS[1]]
        tune(dataclasses.replace(experiment, controls=wider), path=path, resume=True)


def test_gridded_observations_are_listed_with_those_left_out():
    observed = np.arange(36.0).reshape(6, 6) / 1000
    observed[0, :2] = np.nan
    result = tune(dataclasses.replace(twin(WINDS), objective=Misfit("eta", observed)), 1)
    np.testing.assert_array_equal(result.fit_1_observed, observed.ravel()[2:])
    np.testing.assert_allclose(result.fit_1_y[-7:], np.array([4.5, *[5.5] * 6]) * L / 6)
    assert json.loads(result.fit_1_dropped.reasons) == {"missing": 2} and "fit_1_time" not in result


def test_errors_that_cannot_be_found_are_refused_before_the_search():
    experiment = twin([Control("taux", interval=DT / 2)])
    with pytest.raises(ValueError, match="give `taux` a prior"):
        tune(experiment, uncertainty=True)
    with pytest.raises(ValueError, match="need uncertainty"):
        tune(experiment, modes=10)


def times_slope(args, out, dargs):
    return np.asarray(dargs[0]) * (1 - np.asarray(out) ** 2)


def damped_by_a_rule(**more):
    """Return a twin whose callback limits the sea level, by a rule that is written in NumPy."""
    limit = ad.custom_rule(
        forward=lambda a: CPU().array(np.tanh(np.asarray(a))),
        reverse=lambda args, out, dout: (times_slope(args, out, [dout]),),
        **more,
    )

    def damp(model):
        model.eta[...] = limit(model.eta[...])

    experiment = twin(WINDS)
    simulation = dataclasses.replace(experiment.simulation, callbacks=[damp])
    return dataclasses.replace(experiment, simulation=simulation)


def test_a_rule_without_a_tangent_is_refused_before_the_search(tmp_path):
    with pytest.raises(KernelError, match="tangent"):
        tune(damped_by_a_rule(), uncertainty=True, path=tmp_path / "tuning.nc")
    assert not (tmp_path / "tuning.nc").exists()


def test_a_rule_without_second_derivatives_gets_gauss_newton_errors():
    experiment = damped_by_a_rule(tangent=times_slope)
    with pytest.warns(UserWarning, match="the full Hessian cannot be found"):
        result = tune(experiment, uncertainty=True)
    cost = Problem(experiment).value_and_gradient  # which is nearly quadratic
    hessian = [cost(x)[1] - cost(0 * x)[1] for x in np.eye(2)]
    expected = 0.05 * np.sqrt(2 * np.linalg.inv(hessian)[0, 0])
    assert float(result.taux_std) == pytest.approx(expected, rel=1e-2)


@pytest.mark.validation
def test_two_thirds_of_the_truths_lie_within_one_standard_deviation():
    random, scores = np.random.default_rng(0), []
    controls = [Control(name, uniform=True, prior=0.05) for name in ("taux", "tauy")]
    controls.append(Control("gravity", log=True, prior=0.1))
    for seed in range(50):
        truth = dict(zip(("taux", "tauy"), random.normal(START, 0.05), strict=True))
        truth["gravity"] = 9.80616 * np.exp(random.normal(0, 0.1))
        result = tune(twin(controls, seed=seed, truth=truth), uncertainty=True)
        scores.append([float((result[n] - truth[n]) / result[f"{n}_std"]) for n in truth])
    within = (np.abs(scores) < 1).mean(axis=0)
    print(f"\nWithin one standard deviation: {within}")
    assert (abs(within - 0.683) < 0.17).all() and within.mean() == pytest.approx(0.683, abs=0.1)


def test_a_flat_depth_is_reported_as_one_number(capsys):
    result = tune(twin([Control("depth", uniform=True, prior=20)]), 1)
    print_tuning(result)
    assert f"depth: 200 -> {result.depth_history[-1]:.6g} (m)" in capsys.readouterr().out
