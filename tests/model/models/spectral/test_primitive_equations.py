"""The atmosphere with levels, against exact solutions and conservation laws."""

import dataclasses

import numpy as np
import pytest
import xarray as xr
from atmospheres import busy_primitive

from undertow import ad
from undertow.experiments import BoxMean, Experiment, Misfit, PointValue
from undertow.kernels import CPU
from undertow.model import (
    DAY,
    BarotropicModel,
    Forcing,
    GaussianGrid,
    HeldSuarez,
    Leapfrog,
    PrimitiveEquationModel,
    Simulation,
    SphericalCoriolis,
    VerticalMixing,
    diagnostic,
    parameter,
    prognostic,
    read_field,
)

R, CP, G, OMEGA = 1004 * 2 / 7, 1004, 9.80616, 7.292e-5
GRID = GaussianGrid(CPU(), 7, levels=3)
SIGMA, LAT = GRID.nodes()[0][:, None, None], np.radians(GRID.nodes()[1])[:, None]


def run(model, dt, steps):
    return Simulation(model, dt=dt, stop_time=model.time + steps * dt).run()


def hill(lon, lat):
    return 1500 * np.cos(np.radians(lat)) ** 2 * np.cos(2 * np.radians(lon))


def test_an_isothermal_solid_rotation_over_hills_is_balanced():
    for speed, ground in ((0, hill), (30, lambda lon, lat: 0 * lon)):

        def pressure(lon, lat, speed=speed, ground=ground):
            bulge = (GRID.radius * OMEGA * speed + speed**2 / 2) * np.sin(np.radians(lat)) ** 2
            return 1e5 * np.exp(-(G * ground(lon, lat) + bulge) / (R * 250))

        model = PrimitiveEquationModel(
            GRID,
            coriolis=SphericalCoriolis(),
            orography=ground,
            temperature=250,
            surface_pressure=pressure,
        )
        model.set(u=speed * np.cos(LAT))
        run(model, 1800, 48)
        assert abs(model.u.to_numpy() - speed * np.cos(LAT)).max() < 1e-9
        assert abs(model.v.to_numpy()).max() < 1e-9


def test_mass_energy_and_angular_momentum_are_conserved():
    model = PrimitiveEquationModel(
        GRID, coriolis=SphericalCoriolis(), timestepper=Leapfrog(robert=0)
    )
    model.set(
        u=lambda lon, lat, s: 20 * (1 - s) * np.cos(np.radians(lat)),
        temperature=lambda lon, lat, s: 230 + 50 * s + hill(lon, lat) / 300,
    )

    def totals():
        mass, arm = model.surface_pressure.to_numpy() * GRID.areas(), GRID.radius * np.cos(LAT)
        u, v, T = (model.field(name).to_numpy() for name in ("u", "v", "temperature"))
        parts = 1 + 0 * u, (u**2 + v**2) / 2, CP * T, u * arm, OMEGA * arm**2 + 0 * u
        return np.array([(mass * part).sum() for part in parts])

    before = totals()
    run(model, 120, 120)
    mass, kinetic, enthalpy, relative, planetary = totals() - before
    assert abs(mass) < 1e-7 * before[0] and abs(kinetic) > 0.1 * before[1]
    assert abs(kinetic + enthalpy) < 5e-3 * abs(kinetic)
    assert abs(relative + planetary) < 1e-4 * before[3]


def test_held_and_suarezs_tendencies():
    start = {"temperature": 260.0, "surface_pressure": 9e4}
    free, forced = (PrimitiveEquationModel(GRID, closure=c, **start) for c in ((), HeldSuarez()))
    for model in (free, forced):
        model.set(u=10 * np.cos(LAT))
        run(model, 1, 1)
    p, depth, cosine2 = 0.9 * SIGMA, ((SIGMA - 0.7) / 0.3).clip(0), np.cos(LAT) ** 2
    target = ((315 - 60 * (1 - cosine2) - 10 * np.log(p) * cosine2) * p ** (2 / 7)).clip(200)
    heating = (1 / 40 + (1 / 4 - 1 / 40) * depth * cosine2**2) * (target - 260)
    resolved = run(PrimitiveEquationModel(GRID, temperature=260 + heating), 1e-9, 1).temperature
    np.testing.assert_allclose(
        (forced.temperature - free.temperature) * DAY, resolved - 260, atol=1e-3
    )
    friction = np.broadcast_to(-depth * 10 * np.cos(LAT), GRID.shape)
    np.testing.assert_allclose((forced.u - free.u) * DAY, friction, atol=0.02)


@dataclasses.dataclass
class Thermostat:
    """It uses every part of the protocol."""

    applies_to = "temperature", "fuel"
    gain: float = parameter("K s-1", "heating", default=1e-5)
    fuel: float = prognostic("K", "heat that is left", surface=True, default=5.0)

    @diagnostic("K s-1", "heating")
    def heating(self, k, j, i, grid, state):
        return self.gain * state.pressure[k, j, i] / (grid.sigma[k] * state.surface_pressure[j, i])

    def tendency(self, k, j, i, grid, state, name):
        return state.heating[k, j, i] if name == "temperature" else -self.gain

    def after_step(self, grid, state, dt):
        state.temperature[...] += 1e-6 * dt


def test_a_users_own_physics():
    def final(gain):
        forcing = {"temperature": Forcing(lambda x, y, z, t, state, c: c * z, {"c": 1e-5})}
        return run(PrimitiveEquationModel(GRID, closure=Thermostat(gain), forcing=forcing), 900, 4)

    model = final(1e-5)
    np.testing.assert_allclose(
        model.temperature - 288, 3600 * (1.1e-5 + 1e-5 * SIGMA + 0 * model.u)
    )
    np.testing.assert_allclose(model.field("fuel"), 5 - 0.036)
    np.testing.assert_allclose(model.field("heating"), 1e-5)
    assert ad.grad(lambda gain: final(gain).temperature.mean())(1e-5) == pytest.approx(3600)


def test_output_on_pressure_levels():
    pressure = 1e5 - 5 * hill(*np.meshgrid(*GRID.nodes()[:0:-1]))
    options = {"surface_pressure": pressure, "pressure_levels": (7e4, 3e4, 5e4)}
    model = PrimitiveEquationModel(GRID, temperature=40 * np.log(SIGMA * pressure) - 170, **options)
    found = model.to_xarray().temperature_on_pressure
    assert found.pressure.values.tolist() == [3e4, 5e4, 7e4] and found.pressure.units == "Pa"
    assert abs(found - (40 * np.log(found.pressure) - 170)).max() < 1e-10
    # This is exact for an isothermal column, even below the lowest level.
    options["pressure_levels"] = 1e4, 5e4, 1e5
    model = PrimitiveEquationModel(GRID, temperature=250, orography=hill, **options)
    height = model.to_xarray().geopotential_height_on_pressure
    exact = model.orography.to_numpy() + R * 250 / G * np.log(
        pressure / height.pressure.values[:, None, None]
    )
    np.testing.assert_allclose(height, exact, atol=1e-8)


def test_a_state_from_pressure_levels(tmp_path):
    level = xr.DataArray([1000.0, 850, 500, 250, 100], dims="level", attrs={"units": "hPa"})
    points = {"level": level, "lat": np.arange(90, -91, -10.0), "lon": np.arange(-180, 180, 10.0)}
    data = xr.DataArray(np.zeros((5, 19, 36)), points, [*points])
    celsius = (data + 40 * np.log(data.level) - 260).assign_attrs(units="degC")
    celsius[0, 5:8] = np.nan  # under the ground
    model = PrimitiveEquationModel(GRID)
    celsius.expand_dims(time=[np.datetime64("2020-01-01")]).to_dataset(name="t").to_netcdf(
        tmp_path / "a.nc"
    )
    model.set(
        temperature=read_field(f"{tmp_path}/a.nc:t"),
        surface_pressure=(data[0] + 900).assign_attrs(units="hPa"),
    )
    np.testing.assert_allclose(model.surface_pressure, 9e4)
    np.testing.assert_allclose(model.temperature - 40 * np.log(900 * SIGMA), 13.15)
    with pytest.raises(ValueError, match="must be in K"):
        model.set(temperature=celsius.assign_attrs(units="m"))
    with pytest.raises(ValueError, match="pressure levels that declare units"):
        model.set(temperature=celsius.assign_coords(level=level.values))


def test_single_precision(arch):
    single, double = (run(busy_primitive(arch, t), 900, 10) for t in ("float32", "float64"))
    assert single.temperature.dtype == np.float32
    np.testing.assert_allclose(single.temperature, double.temperature, atol=1e-3)
    np.testing.assert_allclose(single.surface_pressure, double.surface_pressure, atol=0.3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: GaussianGrid(CPU(), 7, levels=1), "levels must be"),
        (lambda: PrimitiveEquationModel(GRID.surface), "needs a grid with `levels`"),
        (lambda: BarotropicModel(GRID), "takes no `levels`"),
        (lambda: PrimitiveEquationModel(GRID, temperature=-5), "must be positive"),
        (lambda: PrimitiveEquationModel(GRID, pressure_levels=[5e4, 5e4]), "different"),
        (
            lambda: PrimitiveEquationModel(GRID, closure=VerticalMixing(viscosity=1.0)),
            "only an ocean",
        ),
        (lambda: PrimitiveEquationModel(GRID, forcing={"eta": lambda: 0}), "no `eta` to force"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_objectives_on_pressure_levels():
    model = PrimitiveEquationModel(
        GRID, temperature=40 * np.log(SIGMA) + 290, pressure_levels=(3e4, 5e4)
    )
    simulation, name = Simulation(model, dt=900, stop_time=900), "temperature_on_pressure"
    exact = 40 * np.log(0.5) + 290
    observed = model.to_xarray()[name] + 1
    observed["pressure"] = "pressure", [300.0, 500.0], {"units": "hPa"}
    one_level = float(
        Experiment(simulation=simulation, objective=Misfit(name, observed[1])).evaluate({})
    )
    for objective, expected in [
        (BoxMean(name, z=(4.5e4, 5.5e4)), exact),
        (BoxMean("temperature", z=(0.4, 0.6)), exact),
        (PointValue(name, 10, 50, 5e4), exact),
        (Misfit(name, observed), 2 * one_level),
    ]:
        J = Experiment(simulation=simulation, objective=objective).evaluate({})
        assert float(J) == pytest.approx(expected) and J > 0
    for objective in (
        PointValue(name, 10, 50, 500),
        Misfit(name, observed[1].drop_vars("pressure")),
    ):
        with pytest.raises(ValueError, match="pressure"):
            Experiment(simulation=simulation, objective=objective)
