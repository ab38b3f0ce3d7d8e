"""Against MITgcm's own statistics, and against the lock exchange."""

import numpy as np
import pytest
from mitgcm import MONITOR

from undertow.kernels import CPU
from undertow.model import (
    DAY,
    WENO5,
    BetaPlane,
    ConvectiveAdjustment,
    Diffusivity,
    HydrostaticModel,
    ImplicitFreeSurface,
    LatitudeLongitudeGrid,
    LinearEquationOfState,
    RectilinearGrid,
    Simulation,
    SphericalCoriolis,
    SplitExplicitFreeSurface,
    SurfaceRestoring,
    Upwind3,
    VerticalMixing,
    Viscosity,
    WindStress,
)

AS_IN_MITGCM = {"walls": "no-slip", "gravity": 9.81, "ab2_offset": 0.01}


def barotropic_gyre(arch):
    return HydrostaticModel(
        RectilinearGrid(arch, (1, 60, 60), x=(0, 1.2e6), y=(0, 1.2e6), z=(-5000, 0)),
        tracers=(),
        coriolis=BetaPlane(1e-4, 1e-11),
        wind_stress=WindStress(lambda x, y: np.float32(-0.1 * np.cos(np.pi * y / 1.2e6))),
        viscosity=Viscosity(400.0),
        density=1000.0,
        **AS_IN_MITGCM,
    )


def baroclinic_gyre(arch):
    z = -np.cumsum([0, *range(50, 200, 10)])
    T = [30, 27, 24, 21, 18, 15, 13, 11, 9, 7, 6, 5, 4, 3, 2]
    return HydrostaticModel(
        LatitudeLongitudeGrid(
            arch, (15, 60, 60), longitude=(0, 60), latitude=(15, 75), z=z, radius=6.37e6
        ),
        tracers={"T": np.reshape(T, (15, 1, 1))},
        coriolis=SphericalCoriolis(2 * np.pi / 86164),
        equation_of_state=LinearEquationOfState(2e-4),
        wind_stress=WindStress(lambda x, y: np.float32(-0.1 * np.cos(2 * np.pi * (y - 15) / 60))),
        forcing={"T": SurfaceRestoring(lambda x, y: 0.5 * (75 - y), rate=1 / (30 * DAY))},
        viscosity=Viscosity(5000.0),
        horizontal_diffusivity=Diffusivity(1000.0),
        vertical_mixing=VerticalMixing(viscosity=1e-2, diffusivity=1e-5, explicit_viscosity=True),
        convection=ConvectiveAdjustment(1.0),
        density=999.8,
        **AS_IN_MITGCM,
    )


def statistics(field):
    grid, location = field.grid, field.location
    wet = grid.is_wet(location)
    values = field.to_numpy()[wet]
    weights = (grid.volumes(location) if field.ndim == 3 else grid.areas(location))[wet]
    mean = np.average(values, weights=weights)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    return values.max(), values.min(), sd


@pytest.mark.parametrize("make", [barotropic_gyre, baroclinic_gyre])
def test_ten_steps_of_mitgcm(arch, make):
    model, errors = make(arch), []

    def compare(model):
        for name, field in model.state().items():
            expected = MONITOR[make.__name__][name][model.iteration - 1]
            errors.extend(abs(np.divide(statistics(field), expected) - 1))

    Simulation(model, dt=1200, stop_time=12000, callbacks=[compare]).run()
    print(f"\n{make.__name__}: the largest relative error is {max(errors):.1e}")
    assert len(errors) == 30 * len(model.state()) and max(errors) < 1e-6


@pytest.mark.parametrize(
    ("viscosity", "advection", "free_surface"),
    [
        (10.0, Upwind3(), ImplicitFreeSurface()),
        pytest.param(1.0, WENO5(), SplitExplicitFreeSurface(), marks=pytest.mark.validation),
        pytest.param(100.0, WENO5(), ImplicitFreeSurface(), marks=pytest.mark.validation),
    ],
)
def test_lock_exchange(viscosity, advection, free_surface):
    model = HydrostaticModel(
        RectilinearGrid(CPU(), (20, 1, 128), x=(0, 64e3), y=(0, 500), z=(-20, 0)),
        tracers={"T": lambda x, y, z: np.where(x < 32e3, 5, 30)},
        equation_of_state=LinearEquationOfState(0.2 / 1000),
        advection=advection,
        free_surface=free_surface,
        viscosity=Viscosity(viscosity),
        vertical_mixing=VerticalMixing(viscosity=1e-4),
        density=1000.0,
    )
    Simulation(model, dt=10, stop_time=17 * 3600).run()
    x, bottom = model.grid.nodes()[-1], model.tracers["T"].to_numpy()[-1, 0]
    last = np.flatnonzero(bottom < 17.5)[-1]
    front = np.interp(17.5, bottom[last : last + 2], x[last : last + 2])
    share = (front - 32e3) / (0.495 * model.time)
    print(f"\nThe front has {share:.3f} of the ideal speed; T spans {np.ptp(bottom):.2f}")
    assert 0.87 < share < 0.99
