"""Hessian-vector products of every model: symmetric, and equal to differences of the gradient."""

import numpy as np
import pytest
from atmospheres import busy_atmosphere, busy_primitive
from oceans import rough_world
from stratified import busy_plane, busy_sphere, eddying_sphere

from undertow import ad
from undertow.model import Simulation

slow = pytest.mark.validation
MODELS = [
    pytest.param(rough_world, "u eta depth viscosity", id="shallow water"),
    pytest.param(busy_atmosphere, "vorticity", id="spectral"),
    pytest.param(
        busy_primitive,
        "temperature surface_pressure orography friction_rate",
        id="primitive",
        marks=slow,
    ),
    pytest.param(busy_sphere, "u T gravity diffusivity", id="implicit surface", marks=slow),
    pytest.param(busy_plane, "v S viscosity", id="split surface", marks=slow),
    pytest.param(eddying_sphere, "u T eddy_diffusivity c_k", id="closures", marks=slow),
]


@pytest.mark.parametrize(("make", "names"), MODELS)
def test_products_are_symmetric_and_match_differences(arch, make, names):
    model, random = make(arch), np.random.default_rng(0)
    dt = min(900, 0.4 * model.max_stable_dt())
    x = {name: np.asarray(model.parameters()[name].value) for name in names.split()}
    sizes = {name: np.abs(field.to_numpy()).max() for name, field in model.state().items()}
    v, w = (
        {n: (random.normal(size=a.shape) * (a.std() or np.abs(a).max()))[()] for n, a in x.items()}
        for _ in range(2)
    )
    x = {name: a[()] for name, a in x.items()}

    def f(values):
        copy = model.with_parameters(**values)
        final = Simulation(copy, dt=dt, stop_time=4 * dt, snapshots=2).run().state()
        return sum(((final[name] / size) ** 2).sum() for name, size in sizes.items())

    def dot(a, b):
        return sum(np.sum(a[name] * b[name]) for name in x)

    def slope(h):
        return dot(ad.grad(f)({name: x[name] + h * v[name] for name in x}), w)

    product = dot(ad.hvp(f, x, v), w)
    assert product == pytest.approx(dot(ad.hvp(f, x, w), v), rel=1e-10)
    # WENO's weights vary so sharply that they need the shorter step.
    assert any(abs((slope(h) - slope(-h)) / (2 * h) / product - 1) < 1e-6 for h in (1e-6, 1e-8))
