"""Every control against differences, and forward mode against reverse."""

import pytest
from atmospheres import busy_atmosphere, busy_barotropic, busy_primitive
from controls import controls, dot_product_error_of_a_run, errors_against_differences

from undertow import ad
from undertow.model import Simulation

MODELS = (
    busy_atmosphere,
    busy_barotropic,
    pytest.param(busy_primitive, marks=pytest.mark.validation),
)


def final_state(model):
    Simulation(model, dt=900, stop_time=6000, snapshots=3).run()
    return [*model.state().values()]


def objective(model):
    final_state(model)
    if model.grid.z_faces:
        height = model.field("geopotential_height_on_pressure")
        return model.kinetic_energy().mean() + (height**2).mean()
    return (model.kinetic_energy() * model.density).mean() + model.eastward_transport(range(5), 0)


@pytest.mark.parametrize("make", MODELS)
def test_every_control_against_differences(arch, make):
    errors = errors_against_differences(objective, model := make(arch))
    assert errors.keys() == controls(model).keys() and max(errors.values()) < 1e-6, errors


@pytest.mark.parametrize("make", MODELS)
def test_dot_product_identity_for_a_checkpointed_run(arch, make):
    assert dot_product_error_of_a_run(final_state, make(arch)) < 1e-11


@pytest.mark.validation
def test_gradcheck_takes_a_whole_model(arch):
    assert ad.gradcheck(objective, busy_barotropic(arch)).passed


def test_a_gradient_by_the_wind(arch):
    def J(u):
        (model := busy_barotropic(arch)).set(u=u)
        return objective(model)

    assert ad.gradcheck(J, busy_barotropic(arch).u.to_numpy()).passed
