"""Analytic solutions, and the published test cases."""

import numpy as np
import pytest
from architectures import assert_close
from atmospheres import busy_atmosphere

from undertow.experiments.gallery import jet
from undertow.kernels import CPU, KernelError
from undertow.model import (
    DAY,
    BarotropicModel,
    FPlane,
    GaussianGrid,
    Hyperdiffusion,
    Leapfrog,
    Relaxation,
    ShallowWaterModel,
    Simulation,
    SimulationError,
    SpectralShallowWaterModel,
    SphericalCoriolis,
    Viscosity,
)

A, OMEGA, G = 6.37122e6, 7.292e-5, 9.80616


def run(model, dt, stop_time, *callbacks):
    return Simulation(model, dt=dt, stop_time=stop_time, callbacks=callbacks).run()


def angles(grid):
    return np.meshgrid(*map(np.radians, grid.nodes()), indexing="ij")


def zonal_flow(grid, speed, depth, **parts):
    lat, _ = angles(grid)
    model = SpectralShallowWaterModel(grid, depth=depth, coriolis=SphericalCoriolis(), **parts)
    eta = -(A * OMEGA * speed + speed**2 / 2) * np.sin(lat) ** 2 / G
    model.set(u=speed * np.cos(lat), eta=eta)
    return model, eta


def test_williamson_2_is_steady(arch):
    grid = GaussianGrid(arch, 42 if arch == CPU() else 10)
    model, eta = zonal_flow(grid, 38.6107, 2.94e4 / G)
    run(model, 1200, 5 * DAY)
    errors = [
        np.abs(model.eta.to_numpy() - eta).max() / model.depth,
        np.abs(model.u.to_numpy() / 38.6107 - np.cos(angles(grid)[0])).max(),
    ]
    print(f"\nWilliamson 2: relative errors of {errors[0]:.1e} in h and {errors[1]:.1e} in u")
    assert max(errors) < 1e-10


def test_williamson_5_conserves_mass_and_nearly_energy():
    lat, lon = angles(grid := GaussianGrid(CPU(), 42))
    distance = np.minimum(np.hypot(lon - 1.5 * np.pi, lat - np.pi / 6), np.pi / 9)
    model, _ = zonal_flow(grid, 20, 5960, orography=2000 * (1 - distance / (np.pi / 9)))

    def totals():
        energy = model.kinetic_energy() + G / 2 * model.eta**2
        return np.array([float((x * grid.areas()).sum()) for x in (model.thickness(), energy)])

    before = totals()
    run(model, 600, 15 * DAY)
    mass, energy = np.abs(totals() / before - 1)
    print(f"\nWilliamson 5: mass changes by {mass:.1e}, and energy by {energy:.1e}")
    assert mass < 1e-14 and energy < 1e-4 and model.v.max() > 15


def test_a_rossby_haurwitz_wave_travels_at_its_speed(arch):
    lat, lon = angles(grid := GaussianGrid(arch, 10))
    w, R = 7.848e-6, 4

    def vorticity(time):
        phase = R * (lon - time * (R * (R + 3) * w - 2 * OMEGA) / ((R + 1) * (R + 2)))
        return w * np.sin(lat) * (2 - (R + 1) * (R + 2) * np.cos(lat) ** R * np.cos(phase))

    model = BarotropicModel(grid, coriolis=SphericalCoriolis(), vorticity=vorticity(0))
    assert_close(run(model, 700, 2 * DAY).vorticity, vorticity(2 * DAY), 3e-4)


@pytest.mark.parametrize("dt", [300, 3000])
def test_a_gravity_wave_has_the_frequency_of_the_centred_scheme(dt):
    lat, lon = angles(grid := GaussianGrid(CPU(), 10))
    eta = 1e-6 * np.cos(lat) ** 3 * np.sin(3 * lon)
    model = SpectralShallowWaterModel(grid, eta=eta, timestepper=Leapfrog(robert=0))
    phase = 40 * np.arctan(dt * np.sqrt(G * model.depth * 12) / A)
    assert_close(run(model, dt, 40 * dt).eta, eta * np.cos(phase), 1e-7)


@pytest.mark.parametrize(
    ("parts", "rate"),
    [
        ({"hyperdiffusion": Hyperdiffusion(1e4, power=2)}, (12 / 110) ** 2 / 1e4),
        ({"viscosity": Viscosity(3e6)}, 3e6 * 12 / A**2),
        ({"forcing": {"vorticity": Relaxation(0, 2e-6)}}, 2e-6),
        ({"forcing": {"u": Relaxation(0, 2e-6), "v": Relaxation(0, 2e-6)}}, 2e-6),
    ],
)
def test_damping_and_relaxation_decay_at_their_rates(parts, rate):
    lat, lon = angles(grid := GaussianGrid(CPU(), 10))
    start = 1e-6 * np.cos(lat) ** 2 * np.sin(lat) * np.sin(2 * lon)
    model = run(BarotropicModel(grid, vorticity=start, **parts), 300, DAY)
    assert_close(model.vorticity, start * np.exp(-rate * DAY), 1e-4)


def test_a_wind_comes_back_from_its_vorticity_and_divergence(arch):
    lat, lon = angles(grid := GaussianGrid(arch, 7))
    u, v = np.sin(lat) * np.cos(lon) - np.sin(lon), -np.sin(lon) - np.sin(lat) * np.cos(lon)
    (model := SpectralShallowWaterModel(grid)).set(u=u, v=v)
    exact = -2 * np.cos(lat) * np.cos(lon) / A
    assert_close([model.u, model.v, model.vorticity, model.divergence], [u, v, *[exact] * 2], 1e-13)


def test_a_change_to_a_field_affects_the_next_step():
    def kick(model):
        if model.iteration == 3:
            model.eta[4:6] += 50.0

    during = run(busy_atmosphere(CPU()), 900, 5400, kick)
    kick(between := run(busy_atmosphere(CPU()), 900, 2700))
    assert_close(during.eta, run(between, 900, 5400).eta, 1e-13)
    assert (during.eta - run(busy_atmosphere(CPU()), 900, 5400).eta).mean() > 5


def test_setting_the_state_at_every_step_is_stable():
    lat, lon = angles(grid := GaussianGrid(CPU(), 10))
    wave = 1e-5 * np.cos(lat) ** 2 * np.sin(lat) * np.sin(2 * lon)
    model = BarotropicModel(grid, coriolis=SphericalCoriolis(), vorticity=wave)
    run(model, 1800, 2 * DAY, lambda m: m.set(vorticity=m.vorticity), lambda m: m.set())
    assert float((model.vorticity**2).sum()) == pytest.approx((wave**2).sum(), rel=5e-3)


def test_a_change_to_the_orography_affects_the_next_step():
    def flatten(model):
        if model.iteration == 3:
            model.orography.set(0)

    flatten(between := run(busy_atmosphere(CPU()), 900, 2700))
    during = run(busy_atmosphere(CPU()), 900, 5400, flatten)
    assert_close(during.eta, run(between, 900, 5400).eta, 1e-13)


@pytest.mark.parametrize(("speed", "depth", "rise"), [(0, 8500, 0), (40, 8500, 0), (0, 1e3, 4e3)])
def test_the_stable_limit_holds(speed, depth, rise):
    model, eta = zonal_flow(GaussianGrid(CPU(), 21), speed, depth)
    model.set(eta=eta + rise + np.random.default_rng(0).normal(size=eta.shape))
    dt = model.max_stable_dt()
    assert run(model, dt, 300 * dt).v.max() < 1


def test_float32_follows_float64(arch):
    single, double = (run(busy_atmosphere(arch, t), 900, 9000).eta for t in ("float32", "float64"))
    assert single.dtype == np.float32
    assert_close(single.astype(float), double, 1e-4)


def test_bad_input():
    model = busy_atmosphere(CPU())
    for attempt, message in [
        (lambda: ShallowWaterModel(model.grid, depth=1), "use SpectralShallowWaterModel"),
        (lambda: BarotropicModel(model.grid, coriolis=FPlane()), "SphericalCoriolis"),
        (lambda: BarotropicModel(model.grid, forcing={"eta": Relaxation(0, 0)}), "no `eta`"),
        (lambda: model.set(u=1, vorticity=0), "not both"),
        (lambda: model.set(u=np.nan), "NaN"),
        (lambda: model.set(h=1), "takes vorticity"),
        (lambda: Leapfrog(implicit=0.2), "from 0.5"),
        (lambda: run(model, 1e5, 1e6), "unstable"),
        (lambda: run(model.with_parameters(depth=100.0), 90, 90), "raise `depth`"),
        (lambda: model.u.set(0), "read-only"),
        (lambda: BarotropicModel(model.grid, forcing=Relaxation(0, 0)), "a dict"),
    ]:
        with pytest.raises((ValueError, TypeError, SimulationError, KernelError), match=message):
            attempt()


def test_galewsky_at_four_hours():
    model = run(jet.experiment(viscosity=0).simulation.model, 30, 4 * 3600)
    h, D = 1e4 + model.eta.to_numpy(), model.divergence.to_numpy()
    print(f"\nh {h.min():.1f} to {h.max():.1f}; divergence {D.min():.3g} to {D.max():.3g}")
    assert [h.min(), h.max()] == pytest.approx([9052, 10182], abs=5)
    assert [D.min(), D.max()] == pytest.approx([-2.0e-6, 3.7e-6], rel=0.1)


@pytest.mark.validation
def test_galewsky_at_six_days():
    vorticity = run(jet.experiment().simulation.model, 60, 6 * DAY).vorticity.to_numpy()
    print(f"\nvorticity {vorticity.min():.3g} to {vorticity.max():.3g}")
    assert [vorticity.min(), vorticity.max()] == pytest.approx([-7.3e-5, 9.3e-5], rel=0.05)
