"""Each term of the equations against a flow that is known exactly."""

import numpy as np
import pytest
from oceans import rough_world

from undertow.kernels import CPU
from undertow.model import (
    DAY,
    BetaPlane,
    FPlane,
    LatitudeLongitudeGrid,
    LinearDrag,
    QuadraticDrag,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    SimulationError,
    SphericalCoriolis,
    Viscosity,
    WindStress,
)

L = 1e5
arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")


def run(model, stop_time, share=0.5):
    return Simulation(model, dt=share * model.max_stable_dt(), stop_time=stop_time).run()


def box(shape=(16, 16), topology=("periodic", "periodic"), **options):
    return RectilinearGrid(arch, shape, x=(0, L), y=(0, L), topology=topology, **options)


def test_mass_is_conserved_to_round_off():
    model = rough_world(arch)
    areas, before = model.grid.areas(), model.eta.to_numpy()
    after = run(model, 30 * DAY).eta.to_numpy()
    assert np.abs(after - before).max() > 0.1
    assert abs((areas * (after - before)).sum()) < 1e-14 * (areas * np.abs(before)).sum()


def test_energy_is_conserved_over_rough_ground_as_the_step_shrinks():
    def energy(model):
        grid, h = model.grid, (model.depth + model.eta).to_numpy()
        total = model.gravity * model.eta.to_numpy() ** 2 * grid.areas()
        for axis, (speed, dx) in enumerate(
            [(model.v, grid.metrics.dx_f), (model.u, grid.metrics.dx_c)]
        ):
            areas = dx.to_numpy()[:, None] * grid.metrics.dy
            total += (h + np.roll(h, 1, axis)) / 2 * speed.to_numpy() ** 2 * areas
        return total.sum()

    def drift(share):
        model = rough_world(arch, wind_stress=None, drag=None, viscosity=None)
        history = [energy(model)]
        dt, record = share * model.max_stable_dt(), lambda model: history.append(energy(model))
        Simulation(model, dt=dt, stop_time=DAY / 2, callbacks=[record]).run()
        return np.ptp(history) / history[0]

    # Only the time stepping changes the energy, and it does so at first order.
    assert drift(0.04) / drift(0.005) == pytest.approx(8, rel=0.1)


def test_a_lake_at_rest_stays_at_rest():
    model = run(rough_world(arch, wind_stress=None, u=0, v=0, eta=0.3), DAY)
    assert not model.u.any() and not model.v.any()


def test_steady_zonal_flow_on_the_sphere():
    """Williamson's second case, between walls. Viscosity must leave solid rotation alone."""

    def drift(n):
        grid = LatitudeLongitudeGrid(arch, (n, 8), longitude=(0, 360), latitude=(-60, 60))
        fall = (6.37122e6 * 7.292e-5 * 38.6107 + 38.6107**2 / 2) / 9.80616
        model = ShallowWaterModel(
            grid,
            depth=2998.115,
            coriolis=SphericalCoriolis(),
            viscosity=Viscosity(1e6),
            u=lambda lon, lat: 38.6107 * np.cos(np.radians(lat)),
            eta=lambda lon, lat: -fall * np.sin(np.radians(lat)) ** 2,
        )
        start = model.eta.to_numpy()
        return np.sqrt(np.mean((run(model, 5 * DAY).eta.to_numpy() - start) ** 2))

    assert drift(40) < min(0.5, drift(20) / 3)


def test_inertia_gravity_wave_has_the_right_period():
    k, f, H = 2 * np.pi / L, 2e-3, 100
    model = ShallowWaterModel(box((32, 32)), depth=H, coriolis=FPlane(f), linear=True)
    model.set(eta=lambda x, y: np.cos(k * (x + y)))
    start, omega = model.eta.to_numpy(), np.sqrt(f**2 + 2 * k**2 * model.gravity * H)
    balanced = f**2 / omega**2
    found = run(model, np.pi / omega, share=0.05).eta.to_numpy()
    np.testing.assert_allclose(found, (2 * balanced - 1) * start, atol=0.02)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("walls", ["free-slip", "no-slip"])
def test_viscous_decay_between_walls(walls, axis):
    shape = np.cos if walls == "free-slip" else np.sin
    topology = ("bounded", "periodic") if axis == 0 else ("periodic", "bounded")
    model = ShallowWaterModel(
        box(topology=topology), depth=1, viscosity=Viscosity(1e3), walls=walls, linear=True
    )
    flow = getattr(model, "uv"[axis]).set(lambda x, y: shape(np.pi * (y, x)[axis] / L))
    start = flow.to_numpy()
    run(model, L**2 / (np.pi**2 * 1e3))
    np.testing.assert_allclose(flow, start / np.e, rtol=5e-3)


@pytest.mark.parametrize(
    ("drag", "speed"),
    [(LinearDrag(2e-3), 0.5 / 1025 / 2e-3), (QuadraticDrag(3e-3), np.sqrt(0.5 / 1025 / 3e-3))],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_drag_balances_the_wind(drag, speed, dtype):
    model = ShallowWaterModel(
        box((2, 1), dtype=dtype), depth=10, wind_stress=WindStress(0.3, -0.4), drag=drag
    )
    run(model, 3 * DAY)
    assert model.u.dtype == dtype
    np.testing.assert_allclose(
        [model.u[0, 0], model.v[0, 0]], [0.6 * speed, -0.8 * speed], rtol=1e-5
    )


def test_export_and_a_pause_change_nothing():
    unbroken, broken = rough_world(arch), rough_world(arch)
    Simulation(unbroken, dt=600, stop_time=6000).run()
    state = Simulation(broken, dt=600, stop_time=3000).run().to_xarray()
    Simulation(broken, dt=600, stop_time=6000).run()
    assert state.eta.isnull().any() and broken.to_xarray().identical(unbroken.to_xarray())


@pytest.mark.parametrize(("stop_time", "steps"), [(1, 10), (0.3, 3), (0.25, 3)])
def test_clock(stop_time, steps):
    model = ShallowWaterModel(box((2, 1)), depth=1, wind_stress=WindStress(1025))
    Simulation(model, dt=0.1, stop_time=stop_time).run()
    assert (model.iteration, model.time) == (steps, stop_time)
    assert float(model.u[0, 0]) == pytest.approx(stop_time)


def test_the_stable_limit_is_sharp():
    def final_size(share):
        noise = np.random.default_rng(0).normal(size=(16, 16))
        model = ShallowWaterModel(
            box(), depth=100, linear=True, viscosity=Viscosity(5e3), eta=noise
        )
        step = model.stepper(dt := share * model.max_stable_dt())
        for _ in range(200):
            step(0.0, dt)
        return np.abs(model.eta.to_numpy()).max()

    assert final_size(0.99) < 10 and final_size(1.05) > 1e3


def test_an_unstable_step_is_refused_and_a_blow_up_is_caught():
    model = rough_world(arch, wind_stress=WindStress(1e6))
    with pytest.raises(SimulationError, match="unstable"):
        run(model, DAY, share=1.01)
    assert model.iteration == 0
    with pytest.raises(SimulationError, match="blew up"):
        run(model, 30 * DAY)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"depth": -5}, "depth must be positive"),
        ({"depth": np.ones((3, 3))}, "do not fit"),
        ({"wind_stress": WindStress(np.nan)}, "taux .* is NaN"),
        ({"drag": 1e-3}, "LinearDrag"),
        ({"drag": LinearDrag(-1)}, "must not be negative"),
        ({"coriolis": BetaPlane()}, "needs a RectilinearGrid"),
        ({"walls": "sticky"}, "free-slip"),
    ],
)
def test_bad_models(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rough_world(arch, **changes)
