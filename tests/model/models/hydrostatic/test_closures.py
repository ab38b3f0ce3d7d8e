"""Users' own closures, forcings and schemes, against the built-in ones and analytic answers."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from architectures import assert_close
from stratified import DT, SHAPE, busy_sphere, plane, sphere

from undertow import ad
from undertow.kernels import CPU, KernelError
from undertow.model import (
    DAY,
    W_FACE,
    Diffusivity,
    Field,
    HydrostaticModel,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    SimulationError,
    Sponge,
    TimeSeries,
    VerticalMixing,
    Viscosity,
    diagnostic,
    load_restart,
    parameter,
    prognostic,
    save_restart,
)
from undertow.model.operators import at, gradient_x, gradient_y, gradient_z, mean_x_f, mean_y_f

RANDOM = np.random.default_rng(3)
KAPPA, VERTICAL = RANDOM.uniform(500, 2000, SHAPE), RANDOM.uniform(0.01, 0.02, SHAPE)


def after(model, steps=3, dt=DT):
    Simulation(model, dt=dt, stop_time=model.time + steps * dt).run()
    return [field.to_numpy() for field in model.state().values()]


@dataclass
class DownGradient:
    """Diffusion along every axis, written as fluxes."""

    kappa: object = parameter("m2 s-1", "diffusivity")
    kappa_z: object = parameter("m2 s-1", "diffusivity", location=W_FACE)

    def flux_x(self, k, j, i, grid, state, name):
        return -mean_x_f(k, j, i, grid, self.kappa) * gradient_x(
            k, j, i, grid, getattr(state, name)
        )

    def flux_y(self, k, j, i, grid, state, name):
        return -mean_y_f(k, j, i, grid, self.kappa) * gradient_y(
            k, j, i, grid, getattr(state, name)
        )

    def flux_z(self, k, j, i, grid, state, name):
        return -at(k, j, i, grid, self.kappa_z) * gradient_z(k, j, i, grid, getattr(state, name))


@dataclass
class Coefficients:
    """The same, written as coefficients."""

    kappa: object
    vertical_diffusivity: object
    explicit_diffusivity = True

    def horizontal_diffusivity(self, k, j, i, grid, state):
        return self.kappa[k, j, i]


def test_fluxes_coefficients_and_built_in_closures_agree(arch):
    bare = {"horizontal_diffusivity": None, "vertical_mixing": None, "convection": None}
    by_fluxes = after(busy_sphere(arch, **bare, closure=DownGradient(KAPPA, VERTICAL)))
    assert_close(after(busy_sphere(arch, **bare, closure=Coefficients(KAPPA, VERTICAL))), by_fluxes)
    built_in = Diffusivity(KAPPA), Coefficients(0 * KAPPA, VERTICAL)
    assert_close(after(busy_sphere(arch, **bare, closure=built_in)), by_fluxes)


def test_a_uniform_field_of_viscosity_is_that_number():
    def ocean(nu, nu_z):
        mixing = VerticalMixing(viscosity=nu_z)
        return busy_sphere(CPU(), viscosity=Viscosity(nu), vertical_mixing=mixing)

    assert_close(after(ocean(np.full(SHAPE, 1e4), np.full(SHAPE, 0.1))), after(ocean(1e4, 0.1)))


def test_a_varying_viscosity_makes_the_divergence_of_its_stress():
    """For u = sin(y) and nu = 2 + cos(y), the force is d(nu du/dy)/dy."""
    length, n = 2e5 * math.pi, 64
    layer = {"x": (0, length), "y": (0, length), "topology": ("periodic", "periodic")}
    parts = {
        "u": lambda x, y, *_: 1e-6 * np.sin(y / 1e5),
        "viscosity": Viscosity(lambda x, y, *_: 1e3 * (2 + np.cos(y / 1e5))),
    }
    for model in (
        HydrostaticModel(
            RectilinearGrid(CPU(), (1, n, 1), z=(-10, 0), **layer), tracers=(), **parts
        ),
        ShallowWaterModel(RectilinearGrid(CPU(), (n, 1), **layer), depth=10, **parts),
    ):
        y, before = model.grid.nodes()[-2] / 1e5, model.u.to_numpy().ravel()
        force = (after(model, 1, 100)[0].ravel() - before) / 100
        np.testing.assert_allclose(force, -1e-13 * (2 * np.sin(y) + np.sin(2 * y)), atol=1e-15)


@dataclass
class Memory:
    """A field that relaxes to a diagnostic, and damps the flow in proportion to itself."""

    rate: float = 1e-4
    weights: object = parameter("1", "a table that is not on the grid", default=(1.0, 2.0))
    source: object = parameter("1", "a forcing", forcing=True, default=0.0)
    memory: object = prognostic("m2 s-2", "remembered energy", default=0.01)

    @diagnostic("m2 s-2", "squared eastward velocity")
    def energy(self, k, j, i, grid, state):
        return self.weights[1] * at(k, j, i, grid, state.u) * at(k, j, i + 1, grid, state.u)

    def tendency(self, k, j, i, grid, state, name):
        if name == "memory":
            change = at(k, j, i, grid, state.energy) - at(k, j, i, grid, state.memory)
            return self.rate * (change + at(k, j, i, grid, self.source))
        if name == "u":
            return -self.rate * mean_x_f(k, j, i, grid, state.memory) * at(k, j, i, grid, state.u)


def with_memory(kind, arch):
    closure = Memory(source=TimeSeries([0, 3000], [0.0, 0.5]))
    if kind == "hydrostatic":
        return busy_sphere(arch, closure=closure)
    u = np.random.default_rng(0).normal(0, 0.2, SHAPE[1:])
    return ShallowWaterModel(
        sphere(arch).surface, depth=100, u=u, closure=closure, forcing={"eta": Sponge(0.1, 1e-5)}
    )


@pytest.mark.parametrize("kind", ["hydrostatic", "shallow water"])
def test_a_closures_own_fields_restart_and_differentiate(kind, tmp_path):
    unbroken = after(with_memory(kind, CPU()), 4)
    after(first := with_memory(kind, CPU()), 2)
    save_restart(first, tmp_path / "restart.nc")
    load_restart(second := with_memory(kind, CPU()), tmp_path / "restart.nc")
    assert_close(after(second, 2), unbroken, 0)
    assert "memory" in second.to_xarray() and second.outputs()["energy"].units == "m2 s-2"

    def objective(values):
        model = with_memory(kind, CPU()).with_parameters(**values)
        return Simulation(model, dt=DT, stop_time=3 * DT).run().field("energy").sum()

    memory = Field(first.grid, values=0.3)
    assert ad.gradcheck(
        objective, {"rate": 1e-4, "weights": np.array([1.0, 2.0]), "memory": memory}
    )


def test_a_prognostic_field_follows_its_equation():
    grid = RectilinearGrid(CPU(), (1, 1, 1), x=(0, 1), y=(0, 1), z=(-1, 0))
    model = HydrostaticModel(grid, closure=Memory(), ab2_offset=0)
    assert after(model, 100, 100)[-1].item() == pytest.approx(0.01 / math.e, rel=1e-4)


@dataclass
class Capped:
    """Host methods, which may do anything that a program may."""

    @diagnostic("degC", "twice the temperature", scope="host")
    def doubled(self, grid, state):
        return 2 * state.T

    @diagnostic("degC", "sum down the column", surface=True, scope="host")
    def column_sum(self, grid, state):
        return state.doubled.sum(axis=0)

    def after_step(self, grid, state, dt):
        state.dye[...] = state.column_sum + 1.0


def test_host_methods_leave_a_valid_state():
    model = busy_sphere(CPU(), closure=Capped())
    expected = Field(model.grid, values=2 * model.tracers["T"].to_numpy().sum(axis=0) + 1)
    after(model, 1)
    assert_close(model.tracers["dye"].to_numpy(halo=True), expected.to_numpy(halo=True))


class OwnCentred:
    def flux(self, transport, c, is_open):
        return transport * (c(-1) + c(0)) / 2


@dataclass
class OwnDensity:
    expansion: float = 1.67e-4

    def density_anomaly(self, T, S, z, pressure, reference_density):
        return reference_density * (7.8e-4 * S - self.expansion * T)


@dataclass
class OwnSponge:
    def tendency(self, k, j, i, grid, state):
        return (3 * 34 + 35 - 4 * state.S[k, j, i]) / DAY


def test_own_schemes_and_two_terms_of_one_kind():
    def ocean(**parts):
        return HydrostaticModel(plane(CPU()), tracers={"T": KAPPA / 200, "S": 35}, **parts)

    ours = ocean(forcing={"S": [Sponge(34, 3 / DAY), Sponge(35, 1 / DAY)]})
    theirs = ocean(
        advection=OwnCentred(), equation_of_state=OwnDensity(), forcing={"S": OwnSponge()}
    )
    assert {"S_sponge_rate", "S_sponge_rate_2"} <= ours.parameters().keys()
    assert theirs.parameters()["expansion"].value == 1.67e-4
    assert ours.with_parameters(S_sponge_target_2=30).forcing["S"][1].target.to_numpy().max() == 30
    assert_close(after(theirs), after(ours), 1e-9)


def test_a_name_that_the_model_has_gets_the_class_as_a_prefix():
    @dataclass
    class MyMixing:
        diffusivity: float = 1

        def vertical_diffusivity(self, k, j, i, grid, state):
            return self.diffusivity

    model = busy_sphere(CPU(), closure=MyMixing()).with_parameters(my_mixing_diffusivity=2.0)
    assert model.closure[0].diffusivity == 2


def test_the_stable_step_counts_a_closures_coefficients():
    with pytest.raises(SimulationError, match="unstable"):
        after(busy_sphere(CPU(), closure=Coefficients(1e4 * KAPPA, 0.0)))
    with pytest.raises(SimulationError, match="unstable"):
        after(busy_sphere(CPU(), closure=Coefficients(KAPPA, 10.0)))


def closure_with(**members):
    return type("Mine", (), members)()


def constant_value(self, k, j, i, grid, state):
    return 1e-3


def no_return(self, k, j, i, grid, state):
    max(state.stratification[k, j, i], 0)


def unknown_member(self, k, j, i, grid, state):
    return state.N2[k, j, i]


@pytest.mark.parametrize(
    ("closure", "message"),
    [
        (Memory, "an instance"),
        (closure_with(), "has none"),
        (closure_with(vertical_difusivity=lambda *_: 0), "did you mean `vertical_diffusivity`"),
        (closure_with(tendency=lambda self, k, j, i: 0), r"takes \(self, k, j, i, grid, state\)"),
        (closure_with(T=diagnostic("1", "x")(lambda *_: 0)), "has that name already"),
        ((Memory(), Memory()), "has that name already"),
        (replace(Memory(), rate=math.nan), "rate .* is NaN"),
        (DownGradient(1.0, np.ones(4)), "`kappa_z` of DownGradient: values of shape"),
        (closure_with(applies_to="salt", tendency=lambda *_: 0), "applies to `salt`"),
        (closure_with(vertical_viscosity=0.1, vertical_difusivity=0.1), "did you mean"),
        (closure_with(vertical_viscosity=0.1, mixing=constant_value), "would ignore `Mine.mixing`"),
        (closure_with(vertical_viscosity=no_return), "has no `return`"),
        (closure_with(vertical_viscosity=parameter("m2 s-1", "mixing")), "put `@dataclass`"),
        (closure_with(tendency=constant_value), "the same for u, v, T, S"),
        (closure_with(flux_x=constant_value), "the same for T, S"),
        (closure_with(flux_x=constant_value, applies_to="u"), "would ignore `Mine.flux_x`"),
        (closure_with(vertical_viscosity=0.1, applies_to="T"), "which acts on u, v"),
        (closure_with(horizontal_viscosity=unknown_member), "no `N2`; it has .* stratification"),
    ],
)
def test_a_faulty_closure_is_refused(closure, message):
    with pytest.raises((TypeError, ValueError, KernelError), match=message):
        after(HydrostaticModel(plane(CPU()), closure=closure))


def test_a_closure_under_another_keyword_is_pointed_to_its_own():
    with pytest.raises(TypeError, match="pass it as a `closure`"):
        HydrostaticModel(plane(CPU()), viscosity=Memory())


def test_shallow_water_refuses_what_needs_levels():
    with pytest.raises(ValueError, match="needs a model with levels"):
        ShallowWaterModel(plane(CPU()).surface, depth=10, closure=VerticalMixing())
