"""Singular vectors against a dense matrix and the nonlinear model, and the norms they use."""

import dataclasses

import numpy as np
import pytest
from atmospheres import busy_atmosphere, busy_barotropic
from oceans import rough_world
from stratified import busy_sphere

from undertow.experiments import singular_vectors
from undertow.experiments.gallery import baroclinic_wave
from undertow.kernels import CPU
from undertow.model import (
    BarotropicModel,
    GaussianGrid,
    HydrostaticModel,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    SpectralShallowWaterModel,
    SphericalCoriolis,
    from_spectral,
)

slow = pytest.mark.validation


def response(simulation, changes, size):
    """The central difference of the nonlinear model's final fields."""
    model, finals = simulation.model, []
    for step in (size, -size):
        moved = {n: model.field(n).to_numpy() + step * np.nan_to_num(a) for n, a in changes.items()}
        finals.append(dataclasses.replace(simulation, model=model.with_parameters(**moved)).run())
    return {n: (finals[0].field(n) - finals[1].field(n)).to_numpy() / (2 * size) for n in changes}


def energy(model, changes):
    total = 0
    for name, weight in model.energy_weights().items():
        grid, location = model.field(name).grid, model.field(name).location
        sizes = grid.volumes if grid.z_faces else grid.areas
        squares = (
            weight * np.nan_to_num(changes[name]) ** 2 * sizes(location) * grid.is_wet(location)
        )
        total += squares.sum() / (sizes() * grid.is_wet()).sum() / 2
    return total


@pytest.mark.parametrize("target", [None, pytest.param((0, 90), marks=slow)])
def test_against_a_dense_matrix(target):
    """The jet is zonal, so the singular values come in pairs."""
    grid = GaussianGrid(CPU(), 7)
    model = BarotropicModel(grid, coriolis=SphericalCoriolis())
    model.set(u=lambda lon, lat: 60 * np.exp(-(((lat - 30) / 20) ** 2)))
    simulation, roots = Simulation(model, dt=3600, stop_time=4 * 3600), np.sqrt(grid.areas())
    inside = 1 if target is None else grid.nodes()[0][:, None] > 0
    columns = []
    for part, k, m in np.ndindex(2, 8, 8):
        if 0 < k + m <= 7 and (m or not part):
            (spectrum := np.zeros((2, 8, 8)))[part, k, m] = 1e-6
            wind = np.array(model.with_parameters(vorticity=from_spectral(grid, spectrum)).wind())
            wind /= np.linalg.norm(wind * roots)
            final = response(simulation, dict(zip("uv", wind, strict=True)), 1e4)
            columns.append((np.array([*final.values()]) * roots * inside).ravel())
    result = singular_vectors(simulation, 3, y=target, tolerance=1e-5)
    np.testing.assert_allclose(result.singular_value, np.linalg.svdvals(columns)[:3], rtol=1e-5)
    assert result.initial_u.dims == ("mode", "lat", "lon") and result.final_v.units == "m s-1"


@slow
@pytest.mark.parametrize("make", [rough_world, busy_sphere, busy_atmosphere])
def test_a_vector_grows_by_its_value_in_any_model(arch, make, tmp_path):
    simulation = Simulation(
        model := make(arch), dt=(dt := min(900, model.max_stable_dt() / 3)), stop_time=4 * dt
    )
    (result := singular_vectors(simulation, tolerance=1e-2)).to_netcdf(tmp_path / "vectors.nc")
    initial = {name: result[f"initial_{name}"][0].to_numpy() for name in model.energy_weights()}
    final = response(simulation, initial, 1e-7)
    assert energy(model, initial) == pytest.approx(1)
    assert energy(model, final) ** 0.5 == pytest.approx(result.singular_value.item(), rel=1e-3)
    np.testing.assert_allclose(
        final["u"], result.final_u[0].fillna(0), atol=1e-3 * abs(final["u"]).max()
    )


@slow
def test_the_steady_jet():
    simulation = baroclinic_wave.experiment(2, 21, 12, bump=0).simulation
    result, grid = singular_vectors(simulation).isel(mode=0), simulation.model.grid

    def norm(d):
        air = d["u"] ** 2 + d["v"] ** 2 + 1004 / 300 * d["temperature"] ** 2
        mass = 1004 * 2 / 7 * 300 * (d["surface_pressure"] / 1e5) ** 2
        return np.average((air.mean(0) + mass) / 2, weights=grid.areas()) ** 0.5

    initial = {n: result[f"initial_{n}"].to_numpy() for n in simulation.model.energy_weights()}
    growth = norm(response(simulation, initial, 1e-3)) / norm(initial)
    print(f"\nThe value is {result.singular_value.item():.5f}, and the model gives {growth:.5f}")
    assert growth > 5 and growth == pytest.approx(result.singular_value.item(), rel=0.01)


def linear_waves():
    box, wave = {"x": (0, 1e5), "y": (0, 1e5)}, lambda x, *_: 1e-3 * np.cos(np.pi * x / 1e5)
    grid = RectilinearGrid(CPU(), (8, 8), **box)
    yield ShallowWaterModel(grid, depth=lambda x, y: 50 + x / 1e3), "eta", wave, 5, 1500
    yield (
        SpectralShallowWaterModel(GaussianGrid(CPU(), 7)),
        "eta",
        lambda x, y: np.sin(np.radians(y)),
        300,
        2e4,
    )
    grid = RectilinearGrid(CPU(), (16, 2, 8), z=(-1000, 0), **box)
    model = HydrostaticModel(grid, tracers={"T": lambda x, y, z: 20 + 0.01 * z})
    yield model, "T", lambda x, y, z: 20 + 0.01 * z + wave(x) * np.sin(np.pi * z / 1000), 300, 3e4


@slow
def test_small_waves_keep_their_energy():
    for rest, name, start, dt, stop in linear_waves():
        energies, wave = [], rest.with_parameters(**{name: start})
        for time in (0, stop):
            Simulation(wave, dt=dt, stop_time=time).run()
            changes = {n: (wave.field(n) - rest.field(n)).to_numpy() for n in rest.energy_weights()}
            energies.append(energy(rest, changes))
        assert energy(rest, changes | {name: 0}) > 0.5 * energies[0]
        assert energies[1] == pytest.approx(energies[0], rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "count must be"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"weights": {"eta": 1}}, "no field `eta`"),
        ({"weights": {"u": 2}}, "the same weight"),
        ({"y": (100, 120)}, "holds no air"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        singular_vectors(Simulation(busy_barotropic(CPU()), dt=900, stop_time=900), **options)
