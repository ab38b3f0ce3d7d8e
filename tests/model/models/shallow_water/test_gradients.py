"""Derivatives of the model: against differences, and forward mode against reverse."""

import numpy as np
import pytest
from identities import dot_product_error
from oceans import plane, rough_world

from undertow import ad
from undertow.kernels import CPU, KernelParameters, launch
from undertow.model import Field, Simulation
from undertow.model.boundaries import halos
from undertow.model.fields import field
from undertow.model.models.shallow_water import equations


def final_state(model, snapshots=4):
    Simulation(model, dt=900, stop_time=27000, snapshots=snapshots).run()
    return model.u, model.v, model.eta


def objective(model, snapshots=4):
    u, v, eta = final_state(model, snapshots)
    return (u * u + v * eta).sum()


def test_every_parameter_against_differences(arch):
    model = rough_world(arch)
    names, values = zip(*((name, p.value) for name, p in model.parameters().items()), strict=True)
    copies = [value.copy() if isinstance(value, Field) else value for value in values]
    report = ad.gradcheck(
        lambda *x: objective(model.with_parameters(**dict(zip(names, x, strict=True)))), *copies
    )
    assert report.passed and len(report.checks) == 11, report
    assert all(check.derivative != 0 for check in report.checks)


def test_the_gradient_is_shaped_like_the_model_and_the_same_for_any_snapshots(arch):
    model = rough_world(arch)
    stored = ad.grad(objective)(model, None)
    assert (
        model.iteration == 0 and stored.grid is None and isinstance(stored.drag.coefficient, float)
    )
    np.testing.assert_array_equal(stored.depth.to_xarray().notnull(), model.grid.is_wet())
    assert np.abs(stored.u.to_numpy(halo=True)).sum() == pytest.approx(
        np.abs(stored.u.to_numpy()).sum()
    )
    for snapshots in (1, 3, 11):
        for name, parameter in ad.grad(objective)(model, snapshots).parameters().items():
            expected = np.asarray(stored.parameters()[name].value)
            # Only the CPU adds in a fixed order.
            slack = 0 if isinstance(arch, CPU) else 1e-12 * np.abs(expected).max()
            np.testing.assert_allclose(parameter.value, expected, rtol=0, atol=slack)


@pytest.mark.parametrize("make", [rough_world, plane])
def test_dot_product_identity_for_a_checkpointed_run(arch, make):
    model = make(arch)
    names = list(model.parameters())

    def run(*values):
        return final_state(model.with_parameters(**dict(zip(names, values, strict=True))))

    assert dot_product_error(run, *(p.value for p in make(arch).parameters().values())) < 1e-12


def test_dot_product_identity_for_every_kernel(arch):
    model = rough_world(arch)
    grid, inputs, K = model.grid, model._step_inputs(), equations
    inputs = inputs._replace(taux=model.wind_stress.taux, tauy=model.wind_stress.tauy)
    inputs = inputs._replace(viscosity=model.viscosity.horizontal_viscosity)
    names = [name for name, value in inputs._asdict().items() if isinstance(value, Field | float)]
    ny, nx = grid.shape
    launches = {
        K.step_eta: lambda s, out: ("xy", out, grid.metrics, s, 900.0, s.eta),
        K.step_u: lambda s, out: ("xy", out, grid.metrics, s, 900.0, s.eta),
        K.step_v: lambda s, out: ("xy", out, grid.metrics, s, 900.0, s.eta),
        K.copy_interior: lambda s, out: ("xy", out, s.u),
        K.prepare_corners: lambda s, out: ("xy", grid.metrics, s, model.coriolis, "no-slip"),
        K.sum_transport_x: lambda s, out: ("xy", out[:1, :1].reshape(()), grid.metrics, s),
        field.keep_the_sea: lambda s, out: ("xy", out, s.u, grid.metrics, s.v.location),
        halos.clear: lambda s, out: ((2, 2), s.u),
        halos.wrap_x: lambda s, out: ((ny, 3), s.u),
        halos.wrap_y: lambda s, out: (KernelParameters(range(3), range(-3, nx + 3)), s.u),
    }
    modules = (K, field, halos)
    assert set(launches) == {k for m in modules for k in vars(m).values() if hasattr(k, "py_func")}
    for k, arguments in launches.items():

        def f(*values, k=k, arguments=arguments):
            s, out = inputs._replace(**dict(zip(names, values, strict=True))), Field(grid)
            work, *args = arguments(s, out)
            launch(grid.arch, grid, work, k, *args)
            return (
                s.viscous_depth
                if k is K.prepare_corners
                else s.u
                if k in vars(halos).values()
                else out,
            )

        assert dot_product_error(f, *(getattr(inputs, name) for name in names)) < 1e-12, k
