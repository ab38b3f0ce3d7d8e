"""The Stommel gyre, whose streamfunction and sensitivities are known in closed form."""

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU
from undertow.model import (
    DAY,
    BetaPlane,
    LinearDrag,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    WindStress,
)

L, H, RHO = 1e6, 1000.0, 1000.0
TAU, R, BETA = 0.1, 1e-6, 2e-11


def analytic(x, y):
    k = np.pi / L
    m1, m2 = -BETA / (2 * R) + np.array([1, -1]) * np.hypot(BETA / (2 * R), k)
    P = (1 - np.exp(m2 * L)) / (np.exp(m1 * L) - np.exp(m2 * L))
    return TAU / (RHO * R * k) * np.sin(k * y) * (1 - P * np.exp(m1 * x) - (1 - P) * np.exp(m2 * x))


def northward_transport(n, tau=TAU, r=R, beta=BETA):
    grid = RectilinearGrid(CPU(), (n, n), x=(0, L), y=(0, L))
    model = ShallowWaterModel(
        grid,
        depth=H,
        coriolis=BetaPlane(1e-4, beta),
        wind_stress=WindStress(lambda x, y: -tau * np.cos(np.pi * y / L)),
        drag=LinearDrag(r * H),
        density=RHO,
        linear=True,
    )
    Simulation(model, dt=6400 / n, stop_time=100 * DAY, snapshots=400).run()
    return model.v * (H * L / n)


def error(n):
    streamfunction = northward_transport(n).to_numpy().cumsum(axis=1)
    exact = analytic(*np.meshgrid(np.arange(1, n + 1) * L / n, np.arange(n) * L / n))
    return np.linalg.norm(streamfunction - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(
    "sizes", [(16, 32), pytest.param((16, 32, 64), marks=pytest.mark.validation)]
)
def test_second_order_convergence(sizes):
    errors = np.array([error(n) for n in sizes])
    orders = np.log2(errors[:-1] / errors[1:])
    print(f"\nStommel on {sizes} cells: L2 errors {errors}, orders {orders}")
    assert errors[1] < 1e-2 and np.all(np.abs(orders - 2) < 0.15)


@pytest.mark.parametrize("n", [32, pytest.param(64, marks=pytest.mark.validation)])
def test_analytic_sensitivities(n):
    def peak(*controls):
        return northward_transport(n, *controls)[n // 2, : round(0.156 * n)].sum()

    J, gradient = ad.value_and_grad(peak, (0, 1, 2))(TAU, R, BETA)
    logarithmic = np.multiply(gradient, [TAU, R, BETA]) / J
    print(f"\nStommel on {n} cells: J = {J / 1e6:.4f} Sv, dlnJ/dln(tau, r, beta) = {logarithmic}")
    assert pytest.approx(10.138e6, rel=0.02) == J
    np.testing.assert_allclose(logarithmic, [1, -0.37525, -0.62475], rtol=0.02)
