"""The baroclinic wave against figures from Dinosaur 1.5.1, and the jets of Held and Suarez."""

import numpy as np
import pytest

from undertow import ad
from undertow.experiments.gallery import baroclinic_wave, held_suarez
from undertow.model import DAY, Simulation

slow = pytest.mark.validation
SIZES = "truncation", "levels"


def daily(simulation):
    """Run a simulation, and yield its model at the end of each day."""
    for day in range(1, round(simulation.stop_time / DAY) + 1):
        yield Simulation(simulation.model, dt=simulation.dt, stop_time=day * DAY).run()


@pytest.mark.parametrize(
    (*SIZES, "lowest"),
    [
        (21, 12, 968.64),
        pytest.param(31, 8, 962.76, marks=slow),
        pytest.param(42, 24, 952.56, marks=slow),
    ],
)
def test_the_low_on_day_9(truncation, levels, lowest):
    model = baroclinic_wave.experiment(9, truncation, levels).simulation.run()
    print(f"\nThe low is {(found := model.surface_pressure.to_numpy().min() / 100):.2f} hPa")
    assert found == pytest.approx(lowest, abs=2)


@slow
@pytest.mark.parametrize("diffusion", [None, 0])
@pytest.mark.parametrize((*SIZES, "wind", "pressure"), [(21, 12, 0.15, 60), (42, 24, 0.06, 25)])
def test_the_jet_alone_is_steady(truncation, levels, wind, pressure, diffusion):
    simulation = baroclinic_wave.experiment(9, truncation, levels, 0, diffusion).simulation
    start, volumes = simulation.model.u.to_numpy(), simulation.model.grid.volumes()
    worst = np.zeros(3)
    for model in daily(simulation):
        mean = (u := model.u.to_numpy()).mean(-1, keepdims=True)
        errors = [
            np.average(error**2, weights=volumes) ** 0.5 for error in (u - mean, mean - start)
        ]
        worst = np.maximum(worst, [*errors, abs(model.surface_pressure.to_numpy() - 1e5).max()])
    print(f"\nEddies, change of the mean wind, and change of the pressure: {worst}")
    assert (worst < [1e-7, wind, pressure]).all()


@slow
def test_the_six_day_adjoint():
    experiment = baroclinic_wave.experiment(6, 21, 12)
    model, grid = experiment.simulation.model, experiment.simulation.model.grid
    narrow, wide = (baroclinic_wave.bell(grid, 20, 40, radius) for radius in (0.1, 0.2))
    profile = np.sin(np.pi * grid.nodes()[0])[:, None, None] ** 2

    def J(wind, heat, mass, diffusion):
        return experiment.evaluate(
            {
                "u": model.u + wind * narrow,
                "temperature": model.temperature + heat * (wide * profile),
                "surface_pressure": model.surface_pressure * np.exp(mass * (0.001 * wide)),
                "damping_time": model.hyperdiffusion.time / (1 + diffusion),
            }
        )

    value, slopes = ad.value_and_grad(J, (0, 1, 2, 3))(*(zero := [0.0] * 4))
    ratios = np.divide(
        [value, *slopes], [6.343378e-6, 3.991557e-6, 4.98234e-6, -7.331717e-7, -9.099925e-7]
    )
    differences = [float(J(*step) - J(*-step)) / 2e-3 for step in 1e-3 * np.eye(4)]
    tangent = float(ad.jvp(J, zero, direction := [1.0, 0.7, -2.0, 0.3])[1])
    errors = (
        abs(np.divide(differences, slopes) - 1).max(),
        abs(np.dot(slopes, direction) / tangent - 1),
    )
    print(f"\nOver Dinosaur's: {ratios}. Against differences and the tangent: {errors}")
    assert abs(ratios - 1).max() < 0.03 and errors[0] < 1e-6 and errors[1] < 1e-12


@slow
def test_the_jets_of_held_and_suarez():
    simulation = held_suarez.experiment(days=600, spin_up_days=0, precision="float32").simulation
    u = np.mean([model.u.to_numpy().mean(-1) for model in daily(simulation)][200:], axis=0)
    u, (sigmas, latitudes, _) = (u + u[:, ::-1]) / 2, simulation.model.grid.nodes()
    k, j = np.unravel_index(u.argmax(), u.shape)
    print(
        f"\nThe jets reach {u.max():.1f} m/s at {abs(latitudes[j]):.1f}° and sigma {sigmas[k]:.3f}"
    )
    assert 28 < u.max() < 34 and 38 < abs(latitudes[j]) < 48 and 0.2 < sigmas[k] < 0.3
