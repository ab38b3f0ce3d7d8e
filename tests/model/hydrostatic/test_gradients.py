"""Every control against differences, and forward mode against reverse."""

import numpy as np
import pytest
from architectures import assert_close
from identities import dot_product_error
from stratified import DT, busy_plane, busy_sphere, compiled_quickly

from undertow import ad
from undertow.kernels import CPU
from undertow.kernels.backends import cache
from undertow.model import Simulation, TimeSeries, Upwind3


def final_state(model, steps=7):
    Simulation(model, dt=DT, stop_time=(steps - 0.5) * DT, snapshots=3).run()
    return [*model.state().values()]


def objective(model, steps=7):
    u, v, eta, T, S, dye = final_state(model, steps)
    return (u * T + v * v + dye * (S - 35)).sum() + (eta * eta).sum()


def controls(model):
    return {name: parameter.value for name, parameter in model.parameters().items()}


@pytest.mark.parametrize(
    ("arch", "make"),
    [
        ("cpu", busy_sphere),
        ("cuda", busy_plane),
        pytest.param("cpu", busy_plane, marks=pytest.mark.validation),
    ],
    indirect=["arch"],
)
def test_every_control_against_differences(arch, make):
    model, random = make(arch), np.random.default_rng(0)
    gradient = controls(ad.grad(objective)(model))
    errors = {}
    for name, value in controls(model).items():
        start, slope = np.asarray(value), np.asarray(gradient[name])
        if name in ("density", "heat_capacity") and make is busy_plane:
            assert slope == 0  # it has no surface fluxes
            continue
        size = 0.1 if name == "S" else np.abs(start).max()
        towards = np.sign(slope) * random.uniform(0.5, 1, start.shape) * size

        def J(step, name=name, value=value, start=start, towards=towards):
            moved = start + step * towards
            moved = value.with_records(moved) if isinstance(value, TimeSeries) else moved
            return float(objective(model.with_parameters(**{name: moved})))

        expected, errors[name] = (slope * towards).sum(), np.inf
        for h in (1e-4, 1e-6, 1e-2):
            errors[name] = min(errors[name], abs((J(h) - J(-h)) / (2 * h) / expected - 1))
            if errors[name] < 1e-7:
                break
    print(f"\n{len(errors)} controls; the largest relative error is {max(errors.values()):.1e}")
    assert max(errors.values()) < 1e-6, errors


@compiled_quickly
@pytest.mark.parametrize("make", [busy_sphere, busy_plane])
def test_dot_product_identity_for_a_checkpointed_run(arch, make):
    model = make(arch)
    parts = {n: v.records if isinstance(v, TimeSeries) else [v] for n, v in controls(model).items()}

    def run(*values):
        values, given = iter(values), {}
        for name, value in controls(model).items():
            own = [next(values) for _ in parts[name]]
            given[name] = value.with_records(own) if isinstance(value, TimeSeries) else own[0]
        return final_state(model.with_parameters(**given))

    error = dot_product_error(run, *(value for values in parts.values() for value in values))
    print(f"\nThe identity holds to {error:.1e}")
    assert error < 1e-10


def test_the_gradient_on_cuda_matches_the_cpu(cuda):
    found, expected = (controls(ad.grad(objective)(busy_sphere(arch))) for arch in (cuda, CPU()))
    assert_close([*found.values()], [*expected.values()], 1e-11)


@compiled_quickly
@pytest.mark.parametrize(
    ("make", "changes"),
    [(busy_sphere, {}), (busy_plane, {}), (busy_plane, {"advection": Upwind3()})],
)
def test_a_gradient_from_rest_holds_no_nan(arch, make, changes):
    model = make(arch, u=0, v=0, eta=0, tracers=("T", "S", "dye"), **changes)
    gradient = controls(ad.grad(objective)(model))
    assert all(np.isfinite(np.asarray(part)).all() for part in gradient.values())
    assert gradient["u"].any()


def test_other_values_and_lengths_compile_nothing(arch):
    model = busy_sphere(arch)
    ad.grad(objective)(model)
    before = cache.statistics.total()
    changed = model.with_parameters(gravity=3.7, viscosity=0.0, diffusivity=1e-3, decay_rate=0.0)
    assert ad.grad(objective)(changed, 12).u.any()
    assert cache.statistics.total() == before


@compiled_quickly
def test_a_plain_function_differentiates_through_its_closure(arch):
    def total(rate):
        model = busy_plane(arch, forcing={"v": lambda x, y, z, t, state: rate * state.T * z})
        return objective(model, 3)

    report = ad.gradcheck(total, 1e-9)
    assert report.passed and report.checks[0].derivative, report
