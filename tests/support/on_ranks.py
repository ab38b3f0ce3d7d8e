"""Work that must not depend on the ranks.

As a script: `on_ranks.py cpu|cuda|emulated NY NX NAME...`.
"""

import dataclasses
import sys
from pathlib import Path

import emulation
import numpy as np
import oceans
import xarray as xr
from stratified import DT, busy_sphere, eddying_sphere, rough_floor, sphere, stirring

from undertow import ad
from undertow.experiments import (
    BoxMean,
    Control,
    Energy,
    Experiment,
    HeatContent,
    Misfit,
    Overturning,
    PointValue,
    SectionTransport,
    VolumeTransport,
    observe,
    sensitivity,
    tune,
)
from undertow.kernels import CPU, CUDA, Distributed
from undertow.model import (
    WENO5,
    Field,
    ImplicitFreeSurface,
    LatitudeLongitudeGrid,
    NetCDFWriter,
    RestartWriter,
    Simulation,
    SplitExplicitFreeSurface,
    gather,
    load_restart,
    save_restart,
)

SHAPE = 4, 9, 10
READ = "u", "S", "mixed_layer_depth", "overturning_streamfunction", "barotropic_streamfunction"
PASSIVE = {"dye", "dye_flux", "decay_rate"}  # which no objective here depends on


def shallow_water(arch, walls):
    model = oceans.rough_world()
    land = ~model.grid.is_wet()
    land[5:, 8:] = walls == "bounded"  # so that one of four ranks has no sea
    region = {"longitude": (0, 360), "latitude": (-60, 60), "topology": ("bounded", walls)}
    grid = LatitudeLongitudeGrid(arch, land.shape, land=land, **region)
    values = {name: np.asarray(field) for name, field in model.state().items()}
    stress = dataclasses.replace(model.wind_stress, taux=lambda x, y: np.sin(x * y), tauy=0.1)
    depth = np.maximum(model.depth.to_numpy(), 50)
    return dataclasses.replace(model, grid=grid, depth=depth, wind_stress=stress, **values)


def levels(arch, walls):
    floor = np.maximum(rough_floor(SHAPE), 300 * (np.arange(SHAPE[1]) % 4 == 0)[:, None])
    return sphere(arch, SHAPE, topology=("bounded", walls), depth=floor)


def hydrostatic(arch, walls, surface):
    return busy_sphere(arch, grid=levels(arch, walls), free_surface=surface, advection=WENO5())


def objective_for(model):
    """Each term spans ranks, or leaves some out."""
    grid, random = model.grid, np.random.default_rng(3)
    (south, north), (west, east) = grid.bounds
    x, y = random.uniform([[west], [south]], [[east], [north]], (2, 30))
    table = {"x": x, "y": y, "z": -20 - 5 * x % 90, "time": x % 4 * DT, "value": np.cos(y)}
    gaps = np.where(np.indices(grid.whole.shape).sum(axis=0) < 4, 0.3, np.nan)
    middle = (west + east) / 2, (south + north) / 2
    terms = [
        SectionTransport(middle[0], (south, north), window=2 * DT) * 1e-2,
        BoxMean("u", x=(west, middle[0] - 1), y=(south, middle[1] - 1)),
        PointValue("eta", middle[0] - 0.1, middle[1] - 0.1),
        Energy(potential=True) * 1e-18,
        Misfit("v", table, error=3.0),
        Misfit("w" if grid.z_faces else "eta", gaps, window=DT),
    ]
    return sum(terms + [Overturning(8, 36, depth=150), HeatContent() * 1e-23] * bool(grid.z_faces))


def gradients(model, check=False):
    state = sum(field.size for field in model.state().values()) * model.grid.arch.ranks.count
    experiment = Experiment(
        simulation=Simulation(model, dt=DT, stop_time=6.5 * DT, memory=400 * state),
        objective=objective_for(model),
        controls=[name for name in model.parameters() if name not in PASSIVE],
    )
    return sensitivity(experiment, bins=2, check=check)


def tuning(model):
    simulation = Simulation(model, dt=DT, stop_time=3 * DT)
    table = {"x": [100, 179, 50], "y": [-1, -30, 20]}
    table["value"] = 2 * observe(simulation, "u", table)
    controls = [
        Control("taux", smoothing=2e6, prior=1.0),
        Control("tauy", uniform=True),
        Control("viscosity", scale=1e10),  # whose first trials are unstable
    ]
    objective = Misfit("u", table, error=0.01)
    return tune(Experiment(simulation=simulation, objective=objective, controls=controls), 3)


def errors(model):
    simulation = Simulation(model, dt=DT, stop_time=3 * DT)
    experiment = Experiment(
        simulation=simulation,
        objective=Misfit("eta", lambda x, y: y / 100, error=5e-4),
        controls=Control(
            "taux", prior=lambda x, y: 1 + y / 100, correlation_length=2e6, interval=2 * DT
        ),
        predictions=VolumeTransport(start=(30, -30), end=(170, 20)),
    )
    result = tune(experiment, 3, uncertainty=True, modes=3)
    return result.drop_vars("posterior_modes")  # whose signs are arbitrary


def by_plain_arrays(model):
    """Inputs that every rank holds whole, in each mode, and an objective of the user's own."""

    def f(eta, gain):
        (copy := model.with_parameters()).set(eta=gain * eta)
        Simulation(copy, dt=DT, stop_time=4 * DT, snapshots=2).run()
        return (copy.u**2 * Field(model.grid, copy.u.location, lambda x, y: y)).mean() + gain**2

    args = np.random.default_rng(0).random(model.grid.whole.shape), 0.7
    J, (by_eta, by_gain) = ad.value_and_grad(f, (0, 1))(*args)
    pulled, pushed = ad.vjp(f, *args)[1](2.0)[1], float(ad.jvp(f, args, args)[1])
    return xr.Dataset(
        {"by_eta": (("j", "i"), by_eta), "numbers": ("n", [J, by_gain, pulled, pushed])}
    )


def closures(model, names):
    """Every output after a restart, and the derivatives of them all in each mode."""

    def run(values):
        copy = model.with_parameters(**values)
        return Simulation(copy, dt=DT, stop_time=model.time + 3 * DT).run()

    def f(values):
        final = run(values)
        # With equal weights, the two streamfunctions' derivatives by the coupling time cancel.
        weights = {name: n for n, name in enumerate(READ, 1) if name in final.outputs()}
        return sum(n * np.sin(final.field(name)).mean() for name, n in weights.items())

    save_restart(run({}), "closures.restart")
    load_restart(model, "closures.restart")
    model.grid.arch.ranks.run_on_root(lambda: Path("closures.restart").unlink())
    values = {name: model.parameters()[name].value for name in names.split()}
    gradients, final = ad.grad(f)(values), run({})
    result = {name: final.field(name).to_xarray() for name in final.outputs()}
    for name, gradient in gradients.items():
        is_field = isinstance(gradient, Field)
        result[f"by_{name}"] = gradient.to_xarray() if is_field else (name, np.ravel(gradient))
    result["tangent"] = float(ad.jvp(f, (values,), (values,))[1])
    return gather(model.grid, xr.Dataset(result))


def second_order(model):
    """A Hessian-vector product by each route, for inputs that every rank holds whole."""

    def f(x):
        (copy := model.with_parameters()).set(eta=x[1] * x[0])
        Simulation(copy, dt=DT, stop_time=3 * DT, snapshots=2).run()
        return (copy.u**2).mean() * x[1]

    def along(gradient):
        return (gradient[0] * v[0]).sum() + gradient[1] * v[1]

    x, v = ((np.random.default_rng(n).random(model.grid.whole.shape), 0.7) for n in range(2))
    routes = ad.hvp(f, x, v), ad.jvp(ad.grad(f), (x,), (v,))[1]
    routes += (ad.grad(lambda x: along(ad.grad(f)(x)))(x),)
    products = np.array(
        [np.append(np.asarray(by_eta), float(by_gain)) for by_eta, by_gain in routes]
    )
    np.testing.assert_allclose(products[1:], products[[0, 0]], atol=1e-12 * abs(products).max())
    return xr.Dataset({"products": (("route", "n"), products)})


def files(model, restart):
    """It carries on from a restart that one process wrote."""
    load_restart(model, restart)
    writers = [
        NetCDFWriter("snapshots.nc", DT),
        NetCDFWriter("means.nc", 2 * DT, mean=True),
        RestartWriter("restart.nc", DT),
    ]
    for stop in (4, 6):
        Simulation(model, dt=DT, stop_time=stop * DT, callbacks=writers).run()
    return gather(model.grid, model.to_xarray())


SURFACES = {"implicit": ImplicitFreeSurface(1e-13), "split": SplitExplicitFreeSurface()}
WORK = {
    "shallow-periodic": lambda arch: gradients(shallow_water(arch, "periodic")),
    "shallow-bounded": lambda arch: gradients(shallow_water(arch, "bounded"), check=True),
    **{
        f"{name}-{walls}": lambda arch, case=(walls, surface): gradients(hydrostatic(arch, *case))
        for name, surface in SURFACES.items()
        for walls in ("periodic", "bounded")
    },
    "errors": lambda arch: errors(shallow_water(arch, "bounded")),
    "tuning": lambda arch: tuning(shallow_water(arch, "bounded")),
    "plain": lambda arch: by_plain_arrays(shallow_water(arch, "periodic")),
    "closures": lambda arch: closures(
        eddying_sphere(arch, grid=levels(arch, "periodic")),
        "T taux eddy_diffusivity max_slope c_k tke cd_coupling_time blue_length length rates",
    ),
    "shallow-closure": lambda arch: closures(
        dataclasses.replace(shallow_water(arch, "periodic"), closure=stirring()),
        "u length rates enstrophy",
    ),
    "second-order": lambda arch: second_order(shallow_water(arch, "periodic")),
    "files": lambda arch: files(hydrostatic(arch, "periodic", SURFACES["split"]), "../start.nc"),
}


def write(arch, names):
    """The result of each named piece of work, in the working folder."""
    for name in names:
        result = WORK[name](arch)
        if arch.ranks.rank == 0:
            result.to_netcdf(f"{name}.nc")


if __name__ == "__main__":
    _, child, ny, nx, *names = sys.argv
    if child == "emulated":
        emulation.install(emulation.QUICK_GPUS)
    write(Distributed(CPU() if child == "cpu" else CUDA(), (int(ny), int(nx))), names)
