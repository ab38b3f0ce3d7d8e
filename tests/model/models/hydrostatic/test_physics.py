"""Budgets, balances and solutions with known answers."""

import numpy as np
import pytest
from architectures import assert_close
from stratified import DT, SHAPE, busy_plane, busy_sphere, plane, sphere

from undertow import ad
from undertow.kernels import CPU
from undertow.model import (
    DAY,
    WENO5,
    BiharmonicViscosity,
    Centered,
    ConvectiveAdjustment,
    FPlane,
    HydrostaticModel,
    ImplicitFreeSurface,
    LinearDrag,
    NonlinearEquationOfState,
    QuadraticDrag,
    RectilinearGrid,
    Simulation,
    SimulationError,
    SphericalCoriolis,
    SplitExplicitFreeSurface,
    SurfaceFlux,
    TimeSeries,
    Upwind3,
    VerticalMixing,
    Viscosity,
    WindStress,
)

PERIODIC = ("periodic", "periodic")


def run(model, steps, dt=DT, callbacks=()):
    return Simulation(model, dt=dt, stop_time=model.time + steps * dt, callbacks=callbacks).run()


def budget_errors(model, sources):
    """Each tracer's gain, less what its `sources` and the flow through z = 0 account for."""
    volumes, areas = model.grid.volumes(), model.grid.areas()
    rates = []

    def note(model):
        c = {name: field.to_numpy() for name, field in model.tracers.items()}
        out, added = areas * model.w.to_numpy()[0], sources(model, c)
        rates.append([(added.get(n, 0) * volumes).sum() - (out * c[n][0]).sum() for n in c])

    def contents():
        return np.array([(c.to_numpy() * volumes).sum() for c in model.tracers.values()])

    before, level = contents(), (model.eta.to_numpy() * areas).sum()
    note(model)
    run(model, 20, callbacks=[note])
    assert abs((model.eta.to_numpy() * areas).sum() - level) < 1e-15 * areas.sum()
    rates = np.array(rates[:-1])
    expected = DT * (rates.sum(axis=0) + 0.6 * (rates[-1] - rates[0]))  # by Adams-Bashforth
    assert (abs(expected) > 1e-7 * before).all()
    return abs(contents() - before - expected) / before


def test_tracer_budgets_with_every_source(arch):
    def sources(model, c):
        def now(series):
            before, after, weight = series.around(model.time)
            return (1 - weight) * before.to_numpy() + weight * after.to_numpy()

        grid = model.grid
        top = np.zeros(SHAPE)
        top[0] = grid.is_wet()[0] / np.maximum(grid.thicknesses()[0], 1)
        (restoring,), (sponge,), _ = model.forcing.values()
        z, y, x = np.meshgrid(*grid.nodes(), indexing="ij")
        u = (model.u.to_numpy() + np.roll(model.u.to_numpy(), -1, 2)) / 2
        return {
            "T": -top * now(model.heat_flux) / (1025 * 3994)
            + (top > 0) * (now(restoring.target) - c["T"]) / DAY,
            "S": top * model.freshwater_flux.to_numpy() * c["S"]
            + sponge.rate.to_numpy() * (34 - c["S"]),
            "dye": -top * 1e-3
            - 1e-4 * c["dye"] * u**2 * (2 + np.sin(model.time / 3000 + x + y + z)),
        }

    assert budget_errors(busy_sphere(arch), sources).max() < 1e-14


@pytest.mark.parametrize("scheme", [Upwind3(), WENO5()])
def test_advection_beside_land_conserves_and_keeps_a_constant(arch, scheme):
    assert budget_errors(busy_plane(arch, advection=scheme), lambda *_: {}).max() < 1e-14
    model = busy_plane(arch, advection=scheme)
    model.set(dye=7.0)
    dye = run(model, 20).tracers["dye"].to_numpy()
    np.testing.assert_allclose(dye[model.grid.is_wet()], 7, rtol=1e-13)


@pytest.mark.parametrize("scheme", [Upwind3(), WENO5()])
def test_advection_does_not_read_through_a_thin_wall(arch, scheme):
    def west(east):
        grid = plane(arch, depth=np.tile([900, 900, 900, 0, 900, 900, 900, 900], (6, 1)))
        u, dye = np.random.default_rng(0).normal(size=(2, *SHAPE))
        dye[..., 4:] = east
        model = HydrostaticModel(grid, u=u, tracers={"dye": dye}, advection=scheme)
        return run(model, 3).tracers["dye"].to_numpy()[..., :3]

    np.testing.assert_array_equal(west(0.0), west(50.0))


@pytest.mark.parametrize("surface", [ImplicitFreeSurface(), SplitExplicitFreeSurface()])
def test_a_stratified_ocean_over_a_rough_floor_stays_at_rest(arch, surface):
    model = HydrostaticModel(
        sphere(arch),
        coriolis=SphericalCoriolis(),
        equation_of_state=NonlinearEquationOfState(),
        free_surface=surface,
        tracers={"T": lambda x, y, z: 20 * np.exp(z / 300), "S": lambda x, y, z: 35 - z / 777},
    )
    run(model, 100)
    assert max(np.abs(part.to_numpy()).max() for part in (model.u, model.v, model.w)) < 1e-10


@pytest.mark.parametrize(
    "make", [busy_sphere, pytest.param(busy_plane, marks=pytest.mark.validation)]
)
def test_cuda_matches_the_cpu(cuda, make):
    found, expected = ([*run(make(arch), 10).state().values()] for arch in (cuda, CPU()))
    assert_close(found, expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(("scheme", "order"), [(Centered(), 2), (Upwind3(), 3), (WENO5(), 5)])
def test_order_of_advection(arch, scheme, order, axis):
    """The first tendency, away from the top and the bottom, for a uniform flow along the axis."""

    def error(n):
        shape = (n, 1, 2) if axis == 0 else (1, n, 1) if axis == 1 else (1, 1, n)
        grid = RectilinearGrid(arch, shape, x=(0, 1), y=(0, 1), z=(-1, 0), topology=PERIODIC)
        phase = 2 * np.pi * np.meshgrid(*grid.nodes(), indexing="ij")[axis]
        model = HydrostaticModel(grid, tracers={"c": 1e-5 * np.sin(phase)}, advection=scheme)
        if axis == 0:  # water enters one column in the lowest level, and leaves the other
            u = np.zeros(shape)
            u[-1] = np.array([1, -1]) * n / 4
            model.set(u=u)
        else:
            model.set(**{"vu"[axis - 1]: 1.0})
        speed = model.w.to_numpy() if axis == 0 else 1
        tendency = run(model, 1, dt=1e-9).tendencies["c"].to_numpy()
        errors = abs(tendency + speed * 2e-5 * np.pi * np.cos(phase))
        return (errors[3:-3] if axis == 0 else errors).max()

    assert np.log2(error(16) / error(32)) == pytest.approx(order, abs=0.1)


def column(arch, levels=20, **parts):
    grid = RectilinearGrid(arch, (levels, 1, 1), x=(0, 1), y=(0, 1), z=(-100, 0), topology=PERIODIC)
    return HydrostaticModel(grid, **parts)


def test_a_column_diffuses_as_backward_euler_does(arch):
    mode = np.cos(np.pi * (np.arange(20) + 0.5) / 20)[:, None, None]
    mixing = VerticalMixing(viscosity=2.0, diffusivity=1.0)
    model = run(column(arch, tracers={"T": mode}, u=mode, vertical_mixing=mixing), 5)
    k2 = (2 * np.sin(np.pi / 40) / 5) ** 2
    np.testing.assert_allclose(model.tracers["T"], mode / (1 + DT * k2) ** 5, atol=1e-14)
    np.testing.assert_allclose(model.u, mode / (1 + 2 * DT * k2) ** 5, atol=1e-14)


def test_a_shorter_last_step_mixes_for_its_own_length():
    mode = np.cos(np.pi * (np.arange(20) + 0.5) / 20)[:, None, None]
    k2, lengths = (2 * np.sin(np.pi / 40) / 5) ** 2, np.array([DT, DT, 0.25 * DT])

    def amplitude(diffusivity):
        mixing = VerticalMixing(viscosity=2.0, diffusivity=diffusivity)
        model = column(CPU(), tracers={"T": mode}, vertical_mixing=mixing)
        Simulation(model, dt=DT, stop_time=lengths.sum(), snapshots=2).run()
        return (model.tracers["T"] * mode).sum() / 10

    value, slope = ad.value_and_grad(amplitude)(1.0)
    assert value == pytest.approx(1 / np.prod(1 + lengths * k2), rel=1e-13)
    assert slope == pytest.approx(-value * np.sum(lengths * k2 / (1 + lengths * k2)), rel=1e-12)


def test_the_ekman_transport_of_a_column(arch):
    parts = {"coriolis": FPlane(1e-4), "wind_stress": WindStress(0.1025), "ab2_offset": 0.0}
    model = column(arch, vertical_mixing=VerticalMixing(viscosity=0.01), **parts)
    run(model, 500, dt=np.pi / 1e-4 / 500)  # half an inertial period, when it is twice the mean
    assert [5 * float(part.sum()) for part in (model.u, model.v)] == pytest.approx(
        [0, -2], abs=1e-3
    )


@pytest.mark.parametrize("ramp", [None, 1e-7])
def test_cooling_deepens_a_mixed_layer(arch, ramp):
    model = column(
        arch,
        tracers={"T": lambda x, y, z: 0.01 * z},
        convection=ConvectiveAdjustment(1.0, ramp=ramp),
        forcing={"T": SurfaceFlux(TimeSeries([0, DAY], [0.0, 2 * 12.5 / DAY]))},
    )
    T = run(model, 288, dt=300).tracers["T"].to_numpy().ravel()
    # Taking 12.5 K m from a gradient of 0.01 K/m mixes the top 50 m.
    np.testing.assert_allclose(T, np.minimum(-0.5, 0.01 * model.grid.nodes()[0]), atol=0.03)


@pytest.mark.parametrize(("drag", "speed"), [(LinearDrag(0.01), 0.1), (QuadraticDrag(0.1), 0.1)])
def test_drag_balances_the_wind(arch, drag, speed):
    model = column(arch, 1, tracers=(), wind_stress=WindStress(0.615, -0.82), drag=drag)
    run(model, 200, dt=2000)
    assert [model.u.item(), model.v.item()] == pytest.approx([0.6 * speed, -0.8 * speed])


@pytest.mark.parametrize("walls", ["free-slip", "no-slip"])
@pytest.mark.parametrize("along", ["u", "v"])
def test_friction_damps_a_mode_between_walls(arch, along, walls):
    order = 1 if along == "u" else -1
    topology, shape = ("bounded", "periodic")[::order], (1, *(8, 1)[::order])
    grid = RectilinearGrid(arch, shape, x=(0, 8), y=(0, 8), z=(-1, 0), topology=topology)
    mode = (np.sin if walls == "no-slip" else np.cos)(np.pi * (np.arange(8) + 0.5) / 8)
    parts = {"viscosity": Viscosity(2.0), "biharmonic_viscosity": BiharmonicViscosity(3.0)}
    model = HydrostaticModel(grid, tracers=(), walls=walls, **parts, **{along: mode.reshape(shape)})
    k2 = (2 * np.sin(np.pi / 16)) ** 2
    found = run(model, 1, dt=1e-3).tendencies[along].to_numpy().ravel()
    np.testing.assert_allclose(found, -(2 * k2 + 3 * k2**2) * mode, atol=1e-13)


@pytest.mark.parametrize("surface", [ImplicitFreeSurface(), SplitExplicitFreeSurface(20)])
def test_a_seiche_has_the_right_period(arch, surface):
    grid = RectilinearGrid(arch, (2, 1, 32), x=(0, 1e5), y=(0, 1), z=(-100, 0))
    mode = 1e-3 * np.cos(np.pi * grid.nodes()[-1] / 1e5)
    model = HydrostaticModel(grid, tracers=(), eta=mode, free_surface=surface)
    dt = 1e5 / np.sqrt(9.80616 * 100) / 100
    assert np.abs(run(model, 50, dt).eta.to_numpy()).max() < 2e-5
    np.testing.assert_allclose(run(model, 50, dt).eta[0], -mode, rtol=0.06)


def test_the_nonlinear_equation_against_teos_10():
    # Density less that at 10 °C and 35 g/kg, in kg m-3, from the Gibbs SeaWater toolbox.
    cases = {
        (25, 36, 0): -2.863,
        (0, 34, 0): 0.347,
        (15, 35.5, -500): -0.648,
        (4, 34.5, -1000): 0.584,
        (1, 34.8, -4000): 1.808,
        (28, 33, 0): -6.018,
        (-1.5, 34.7, -3000): 1.868,
    }
    for (T, S, z), expected in cases.items():
        found = NonlinearEquationOfState().density_anomaly(T, S, z, -z, 1025.0)
        assert found == pytest.approx(expected, abs=0.03)


def test_an_unstable_step_is_refused_and_a_blow_up_is_caught(arch):
    for changes in ({"viscosity": Viscosity(1e7)}, {"free_surface": SplitExplicitFreeSurface(8)}):
        with pytest.raises(SimulationError, match="unstable"):
            run(busy_plane(arch, **changes), 1, dt=6000 if "free_surface" in changes else DT)
    with pytest.raises(SimulationError, match=r"blew up .* u is over 300 m/s .* z -25"):
        run(busy_plane(arch, v=1e4), 30)


def test_float32_follows_float64(arch):
    single, double = (run(busy_sphere(arch, dtype), 10) for dtype in (np.float32, np.float64))
    assert single.u.dtype == single.w.dtype == np.float32
    assert_close(single.u.to_numpy().astype(float), double.u, 1e-3)


def test_float32_mixing_keeps_a_uniform_tracer(arch):
    grid = plane(arch, dtype=np.float32)
    model = HydrostaticModel(grid, tracers=["S"], vertical_mixing=VerticalMixing(diffusivity=1))
    assert (run(model, 50).tracers["S"].to_numpy()[grid.is_wet()] == 35).all()


def test_a_tiny_step_is_not_extrapolated(arch):
    model = column(arch, 1, tracers=["c"], forcing={"c": SurfaceFlux(0.0)})
    Simulation(model, dt=DT, stop_time=DT + 1).run()
    model = run(model.with_parameters(c_flux=-100.0), 10)
    assert model.tracers["c"].item() == pytest.approx(10 * DT)


@pytest.mark.parametrize(
    "parts",
    [
        {"viscosity": Viscosity(1e6), "walls": "no-slip"},
        {"biharmonic_viscosity": BiharmonicViscosity(1e16)},
        {"tracers": {"T": np.reshape([30, 0, 0, 0], (4, 1, 1))}},
        {"coriolis": FPlane(1e-3)},
    ],
)
def test_the_stable_limit_holds_over_partial_cells(arch, parts):
    u, v = np.random.default_rng(0).normal(0, 1e-6, (2, *SHAPE))
    model = HydrostaticModel(plane(arch), u=u, v=v, **parts)
    assert np.abs(run(model, 300, 0.95 * model.max_stable_dt()).u.to_numpy()).max() < 2e-5
