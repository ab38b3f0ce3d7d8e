"""Eddies, the CD scheme, accelerated stepping, equations of state and the ocean's diagnostics."""

import numpy as np
import pytest
from architectures import assert_close
from stratified import DT, busy_sphere, eddying_sphere, plane

from undertow import ad
from undertow.kernels import CPU
from undertow.model import (
    DAY,
    JMD95,
    MDJWF,
    TEOS10,
    CDScheme,
    FPlane,
    Freezing,
    GentMcWilliams,
    HydrostaticModel,
    LatitudeLongitudeGrid,
    LinearDrag,
    Numerics,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    SphericalCoriolis,
    VerticalMixing,
    Viscosity,
    WindStress,
    load_restart,
    save_restart,
)

LENGTH, DEPTH = 1e6, 1000


def front(dye, **eddies):
    """Density surfaces that are waves of a small slope, which the flow is too slow to move."""
    grid = RectilinearGrid(
        CPU(),
        (24, 32, 1),
        x=(0, LENGTH),
        y=(0, LENGTH),
        z=(-DEPTH, 0),
        topology=("periodic", "periodic"),
    )
    closure = GentMcWilliams(taper="gkw91", min_diffusivity=0, **eddies)
    return HydrostaticModel(grid, tracers={"T": warmth, "dye": dye}, closure=closure)


def bump(y, z):
    return np.sin(2 * np.pi * y / LENGTH) * np.sin(np.pi * z / DEPTH)


def warmth(x, y, z):
    return 0.01 * (z + 10 * bump(y, z))


def tendency(model, name):
    before = model.field(name).to_numpy()
    return (Simulation(model, dt=100, stop_time=100).run().field(name).to_numpy() - before) / 100


def test_eddies_flatten_density_surfaces_as_a_diffusion_of_their_height():
    model = front(0, diffusivity=1000, isopycnal_diffusivity=300)
    z, y = np.meshgrid(*model.grid.nodes()[:2], indexing="ij")
    expected = -1000 * (2 * np.pi / LENGTH) ** 2 * 0.1 * bump(y, z)
    assert_close(tendency(model, "T")[1:-1, :, 0], expected[1:-1], 0.05)


def test_isopycnal_diffusion_mixes_along_density_surfaces_and_not_across():
    rate = 300 * (2 * np.pi / LENGTH) ** 2
    model = front(
        lambda x, y, z: np.cos(2 * np.pi * y / LENGTH), diffusivity=0, isopycnal_diffusivity=300
    )
    dye = model.tracers["dye"].to_numpy()
    assert np.abs(tendency(model.with_parameters(), "T")).max() < 1e-2 * rate * 0.1
    assert_close(tendency(model, "dye"), -rate * dye, 0.05)


def test_the_eddy_overturning_is_the_diffusivity_times_the_slope():
    model = front(0)
    found = model.field("eddy_overturning_streamfunction").to_xarray()
    z, y = np.meshgrid(found.z_w, found.y_v, indexing="ij")
    slope = -10 * 2 * np.pi / LENGTH * np.cos(2 * np.pi * y / LENGTH) * np.sin(np.pi * z / DEPTH)
    assert_close(found.values[:, :, 0], 1000 * slope * LENGTH / 1e6, 0.03)
    total = model.northward_transport(range(12), 0, range(1), eddies=True)
    assert float(total) / 1e6 == pytest.approx(
        float(model.field("overturning_streamfunction")[12, 0, 0])
    )


def accelerated(model, steps):
    return Simulation(model, dt=4 * DT, momentum_dt=DT, stop_time=4 * DT * steps).run()


def test_every_new_scheme_restarts(arch, tmp_path):
    save_restart(accelerated(eddying_sphere(arch), 2), tmp_path / "restart.nc")
    load_restart(resumed := eddying_sphere(arch), tmp_path / "restart.nc")
    assert_close(
        *([*accelerated(m, 3).state().values()] for m in (resumed, eddying_sphere(arch))), 0
    )


@pytest.mark.parametrize("schemes", [(None, CDScheme()), (CDScheme(), None)])
def test_a_restart_carries_the_state_to_another_coriolis_scheme(schemes, tmp_path):
    first, resumed, fresh = (
        column(u=0.1, coriolis=FPlane(1e-4), coriolis_scheme=schemes[n]) for n in (0, 1, 1)
    )
    save_restart(Simulation(first, dt=20, stop_time=200).run(), tmp_path / "restart.nc")
    Simulation(resumed, dt=20, stop_time=60).run()  # it must forget these steps
    with pytest.warns(UserWarning, match="another `coriolis_scheme`"):
        load_restart(resumed, tmp_path / "restart.nc")
    fresh.set(**first.state())
    Simulation(resumed, dt=20, stop_time=300).run()
    Simulation(fresh, dt=20, stop_time=100).run()
    assert_close([resumed.u, resumed.v], [fresh.u, fresh.v], 0)


def eddying_objective(model):
    """A function of the new schemes' parameters, and their values."""
    names = "T S u taux eddy_diffusivity isopycnal_diffusivity max_slope c_k tke blue_length"
    names += " cd_coupling_time length rates"
    outputs = "v S potential_density overturning_streamfunction barotropic_streamfunction"

    def objective(values):
        final = accelerated(model.with_parameters(**values), 3)
        return sum(np.sin(final.field(name)).sum() for name in outputs.split())

    return objective, {name: model.parameters()[name].value for name in names.split()}


@pytest.mark.validation
def test_every_new_scheme_differentiates_in_both_modes(arch):
    objective, values = eddying_objective(eddying_sphere(arch))
    report = ad.gradcheck(objective, values)
    assert report, str(report)
    gradients = ad.grad(objective)(values)
    along = sum(np.sum(np.asarray(gradients[n]) * np.asarray(values[n])) for n in values)
    assert float(ad.jvp(objective, (values,), (values,))[1]) == pytest.approx(along, rel=1e-10)


@pytest.mark.validation
def test_every_new_scheme_keeps_to_float32(arch):
    single, double = (eddying_sphere(arch, dtype) for dtype in (np.float32, float))
    found, expected = (ad.grad(f)(x) for f, x in map(eddying_objective, (single, double)))
    for name in expected:
        assert_close(np.asarray(found[name], float), expected[name], 2e-2)
    found, expected = accelerated(single, 3), accelerated(double, 3)
    for name, field in found.state().items():
        assert field.dtype == np.float32
        assert_close(np.asarray(field, float), expected.state()[name], 1e-3)


def two_cell_wave(scheme):
    """Its share of the peak of dJ/dtaux, far from a box whose heat content is J after 8 days."""
    grid = LatitudeLongitudeGrid(
        CPU(), (4, 25, 15), longitude=(0, 60), latitude=(10, 60), z=[0, -100, -400, -1500, -4000]
    )
    model = HydrostaticModel(
        grid,
        tracers={"T": lambda x, y, z: 3 + (30 - 0.4 * y) * np.exp(z / 700)},
        coriolis=SphericalCoriolis(),
        coriolis_scheme=scheme,
        viscosity=Viscosity(5e4),
        walls="no-slip",
        vertical_mixing=VerticalMixing(viscosity=1e-3, diffusivity=3e-5),
        wind_stress=WindStress(lambda x, y: -0.1 * np.cos(2 * np.pi * (y - 10) / 50)),
    )

    def heat(taux):
        final = Simulation(model.with_parameters(taux=taux), dt=1800, stop_time=8 * DAY).run()
        return final.tracers["T"][:2, 15:19, 6:10].sum()

    gradient = ad.grad(heat)(model.wind_stress.taux).to_numpy()
    return np.abs(np.diff(gradient, 4, axis=0)[:6]).max() / 16 / np.abs(gradient).max()


def test_the_cd_scheme_removes_the_stripes():
    assert two_cell_wave(CDScheme()) < 0.01 < two_cell_wave(None)


def column(**parts):
    box = {"x": (0, 1e5), "y": (0, 1e5), "topology": ("periodic", "periodic")}
    return HydrostaticModel(RectilinearGrid(CPU(), (3, 1, 1), z=(-30, 0), **box), **parts)


def test_the_cd_scheme_turns_an_inertial_current():
    model = column(u=0.1, coriolis=FPlane(1e-4), coriolis_scheme=CDScheme(), ab2_offset=0)
    Simulation(model, dt=20, stop_time=1e4).run()
    assert_close([model.u[0, 0, 0], model.v[0, 0, 0]], [0.1 * np.cos(1), -0.1 * np.sin(1)], 3e-3)


@pytest.mark.validation
@pytest.mark.parametrize(
    "parts",
    [
        {"viscosity": Viscosity(1e6), "numerics": Numerics(viscous_thickness="center")},
        {"viscosity": Viscosity(8e5), "coriolis": FPlane(1.4e-4), "coriolis_scheme": CDScheme()},
    ],
)
def test_the_stable_step_allows_for_thin_faces_and_the_cd_scheme(parts):
    random = np.random.default_rng(0)
    grid = plane(CPU(), thinnest=0.05) if "numerics" in parts else plane(CPU(), depth=1000)
    model = HydrostaticModel(grid, tracers=(), u=random.normal(0, 1e-3, grid.shape), **parts)
    dt = model.max_stable_dt()
    Simulation(model, dt=0.97 * dt, stop_time=500 * dt).run()
    assert np.abs(model.u.to_numpy()).max() < 1e-3


def test_the_cd_scheme_keeps_its_second_grid_after_a_very_short_step():
    def after(*stops):
        model = eddying_sphere(CPU())
        for stop in stops:
            Simulation(model, dt=DT / 10, stop_time=stop).run()
        return model.auxiliary["v_at_u"]

    assert_close(after(9 * DT + 1e-3, 9.2 * DT), after(9.2 * DT), 2e-3)


def test_accelerated_stepping_slows_only_momentum():
    parts = {
        "u": 0.1,
        "drag": LinearDrag(),
        "heat_flux": 100.0,
        "vertical_mixing": VerticalMixing(viscosity=0.01),
    }
    fast = Simulation(column(**parts), dt=6000, momentum_dt=600, stop_time=6e4).run()
    short, long = (Simulation(column(**parts), dt=600, stop_time=t).run() for t in (6e3, 6e4))
    assert_close([fast.u, fast.tracers["T"]], [short.u, long.tracers["T"]])
    with pytest.raises(ValueError, match="at most dt"):
        Simulation(fast, dt=60, momentum_dt=600, stop_time=1e5)
    with pytest.raises(ValueError, match="takes no momentum_dt"):
        Simulation(
            ShallowWaterModel(fast.grid.surface, depth=1), dt=60, momentum_dt=6, stop_time=60
        )


def test_freezing_raises_only_the_top_level():
    model = Simulation(column(tracers={"T": -3}, closure=Freezing()), dt=60, stop_time=60).run()
    assert model.tracers["T"].to_numpy().ravel().tolist() == [-1.9, -3, -3]


def test_equations_of_state():
    import gsw

    # The check values of Jackett and McDougall (1995) and McDougall et al. (2003).
    assert JMD95().density_anomaly(3, 35.5, 0, 3000, 0) == pytest.approx(1041.83267, abs=1e-5)
    assert MDJWF().density_anomaly(12, 40, 0, 8000, 0) == pytest.approx(1062.928258, abs=1e-6)
    assert MDJWF().density_anomaly(20, 20, 0, 1000, 0) == pytest.approx(1017.726743, abs=1e-6)
    for T, S, p in [(28, 36, 0), (-1.8, 30, 10), (10, 5, 100), (4, 35, 2000), (1, 34.9, 6000)]:
        assert TEOS10().density_anomaly(T, S, -p, p, 0) == pytest.approx(gsw.rho(S, T, p), abs=2e-3)
    model = busy_sphere(CPU(), equation_of_state=TEOS10())
    state, z = model.to_xarray(), model.grid.nodes()[0][:, None, None]
    for name, p in (("density", -1e-4 * 1025 * 9.80616 * z), ("potential_density", 0)):
        expected = gsw.rho(state.S.values, state["T"].values, p)
        np.testing.assert_allclose(model.field(name).to_xarray(), expected, atol=0.02)


def test_the_mixed_layer_depth_is_interpolated():
    model = column(tracers={"T": np.reshape([20, 20, 19], (3, 1, 1))})
    assert model.field("mixed_layer_depth").item() == pytest.approx(
        15 + 10 * 0.03 / (1025 * 1.67e-4)
    )
    assert column().field("mixed_layer_depth").item() == 30


def test_the_streamfunctions_are_sums_of_the_transports():
    model = busy_sphere(CPU())
    grid, (u, v) = model.grid, (model.u.to_numpy(), model.v.to_numpy())
    eastward = (u * grid.thicknesses(model.u.location)).sum(axis=0) * grid.metrics.dy / 1e6
    found = model.field("barotropic_streamfunction").to_xarray().values
    expected = eastward - np.cumsum(eastward, axis=0)
    np.testing.assert_allclose(found[np.isfinite(found)], expected[np.isfinite(found)], atol=1e-10)
    northward = v * grid.thicknesses(model.v.location) * grid.metrics.dx_f.to_numpy()[:, None] / 1e6
    found, wet = (
        model.field("overturning_streamfunction").to_xarray().values,
        grid.surface.is_wet(("face", "center")),
    )
    for k, j, i in np.argwhere(np.isfinite(found)):
        steps = [np.cumprod(wet[j, (i + sign * np.arange(8)) % 8]).sum() for sign in (1, -1)]
        section = np.unique(np.arange(i + 1 - steps[1], i + steps[0]) % 8)
        assert found[k, j, i] == pytest.approx(northward[:k, j, section].sum(), abs=1e-10)
