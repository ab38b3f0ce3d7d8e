"""Every control against differences, and forward mode against reverse."""

import numpy as np
import pytest
from controls import controls, dot_product_error_of_a_run, errors_against_differences
from stratified import DT, busy_plane, busy_sphere

from undertow import ad
from undertow.kernels.backends import cache
from undertow.model import Simulation, Upwind3


def final_state(model, steps=7):
    Simulation(model, dt=DT, stop_time=(steps - 0.5) * DT, snapshots=3).run()
    return [*model.state().values()]


def objective(model, steps=7):
    u, v, eta, T, S, dye = final_state(model, steps)
    return (u * T + v * v + dye * (S - 35)).sum() + (eta * eta).sum()


@pytest.mark.parametrize("make", [busy_sphere, busy_plane])
def test_every_control_against_differences(arch, make):
    errors = errors_against_differences(objective, model := make(arch), {"S": 0.1})
    unused = {"density", "heat_capacity"} if make is busy_plane else set()  # it has no fluxes
    if unused:  # the density cancels out of the buoyancy, to round-off
        errors.pop("density", None)
        assert abs(ad.grad(objective)(model).density * model.density) < 1e-11
    assert controls(model).keys() - errors.keys() == unused
    assert max(errors.values()) < 1e-6, errors


@pytest.mark.parametrize("make", [busy_sphere, busy_plane])
def test_dot_product_identity_for_a_checkpointed_run(arch, make):
    assert dot_product_error_of_a_run(final_state, make(arch)) < 1e-10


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


def test_a_plain_function_differentiates_through_its_closure(arch):
    def total(rate):
        model = busy_plane(arch, forcing={"v": lambda x, y, z, t, state: rate * state.T * z})
        return objective(model, 3)

    report = ad.gradcheck(total, 1e-9)
    assert report.passed and report.checks[0].derivative, report
