"""Callbacks that change the model, closures over it, and values dropped from a gradient."""

import dataclasses

import numpy as np
import pytest
from atmospheres import busy_atmosphere
from oceans import rough_world
from stratified import DT, busy_sphere

from undertow import ad
from undertow.experiments import dt_for
from undertow.kernels import CPU, KernelError
from undertow.model import (
    CENTER,
    Field,
    Forcing,
    NetCDFWriter,
    QuadraticDrag,
    RestartWriter,
    Simulation,
    SimulationError,
    WindStress,
    load_restart,
    save_restart,
)

MODELS = [lambda: rough_world(), lambda: busy_sphere(CPU()), lambda: busy_atmosphere(CPU())]


def run(model, steps, *callbacks):
    return Simulation(model, dt=DT, stop_time=steps * DT, callbacks=callbacks).run()


def assign(name, value):
    return lambda model: setattr(model, name, value(model))


def scale(get):
    return lambda model: np.multiply(get(model), 0.9, out=get(model))


def replace_a_tracer(model):
    model.tracers["dye"] = model.tracers["dye"] * 0.5


def write_over_land(model):
    model.eta[...] = 0.25


CHANGES = {
    "state in place": (0, scale(lambda m: m.u)),
    "land": (0, write_over_land),
    "depth in place": (0, scale(lambda m: m.depth)),
    "wind in place": (0, scale(lambda m: m.wind_stress.taux)),
    "field": (0, assign("eta", lambda m: Field(m.grid, CENTER, m.eta * 0.9))),
    "plain array": (0, assign("eta", lambda m: m.eta.to_numpy() * 0.9)),
    "part": (0, assign("drag", lambda m: QuadraticDrag(1e-3 * m.iteration))),
    "part with fields": (0, assign("wind_stress", lambda m: WindStress(0.1 * m.iteration))),
    "number": (0, assign("gravity", lambda m: 9 - m.iteration)),
    "tracer in place": (1, scale(lambda m: m.tracers["T"])),
    "tracer": (1, replace_a_tracer),
    "diffusivity in place": (1, scale(lambda m: m.vertical_mixing.diffusivity)),
    "spectral field": (2, assign("eta", lambda m: m.eta * 0.9)),
    "orography in place": (2, scale(lambda m: m.orography)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_acts_as_it_would_on_a_model_built_afresh(name):
    kind, change = CHANGES[name]
    expected, seen = MODELS[kind](), []
    for step in range(3):
        change(run(expected, step + 1))
        expected = dataclasses.replace(expected)
    found = run(MODELS[kind](), 3, change, lambda m: seen.append(m.eta.to_numpy(halo=True)))
    for key, field in expected.state().items():
        size = abs(field.to_numpy()).max()
        np.testing.assert_allclose(found.state()[key], field, rtol=0, atol=1e-13 * size)
    # The next callback is given filled halos too.
    np.testing.assert_allclose(seen[-1], expected.eta.to_numpy(halo=True), rtol=1e-12)


def test_a_parameter_that_is_a_numpy_array_may_be_edited():
    def double(model):
        model.drag.coefficient[...] *= 2

    found = run(dataclasses.replace(rough_world(), drag=QuadraticDrag(np.array(1.0))), 3, double)
    replace = assign("drag", lambda m: QuadraticDrag(2.0**m.iteration))
    expected = run(dataclasses.replace(rough_world(), drag=QuadraticDrag(1.0)), 3, replace)
    np.testing.assert_allclose(found.u, expected.u, rtol=1e-13)


def test_two_writers_may_not_share_a_file(tmp_path):
    with pytest.raises(ValueError, match="the same file"):
        run(rough_world(), 1, *(RestartWriter(tmp_path / "a.nc", n * DT) for n in (1, 2)))


def test_a_change_by_start_or_between_runs():
    class Starter:
        def start(self, simulation):
            simulation.model.wind_stress = WindStress(0.3)

        def __call__(self, model):
            pass

    between = rough_world()
    between.wind_stress, kept = WindStress(0.3), between.u
    expected = run(rough_world(wind_stress=WindStress(0.3)), 2)
    np.testing.assert_array_equal(run(rough_world(), 2, Starter()).u, expected.u)
    np.testing.assert_array_equal(run(between, 2).u, expected.u)
    assert between.u is kept


def test_the_gradient_goes_through_a_change():
    def J(factor):
        def change(model):
            model.u *= factor
            model.drag = QuadraticDrag(factor * 1e-2)

        model = Simulation(
            rough_world(), dt=DT, stop_time=4 * DT, callbacks=[change], snapshots=2
        ).run()
        return (model.eta**2).sum()

    expected = float(J(0.9 + 1e-6) - J(0.9 - 1e-6)) / 2e-6
    assert ad.grad(J)(0.9) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (assign("time", lambda m: 0.0), "grid or clock"),
        (assign("gravity", lambda m: 1e9), "unstable"),
        (assign("gravity", lambda m: -1.0), "must be positive"),
        (assign("drag", lambda m: 0.1), "drag must be"),
    ],
)
def test_a_change_that_a_run_cannot_follow_is_refused(change, message):
    with pytest.raises((SimulationError, ValueError, TypeError), match=message):
        run(rough_world(), 2, change)


@pytest.mark.parametrize("make", MODELS)
def test_every_step_is_replayed_beside_a_callback(make, monkeypatch):
    from undertow.kernels.programs.program import Program

    def count(steps):
        calls.clear()
        run(make(), steps, lambda model: model.eta.sum(), scale(lambda model: model.eta))
        return len(calls)

    calls, record = [], Program._record
    monkeypatch.setattr(Program, "_record", lambda *args: calls.append(0) or record(*args))
    assert 0 < count(8) == count(4)


def test_a_stop_time_before_the_clock_warns():
    model = run(rough_world(), 2)
    with pytest.warns(UserWarning, match="before the model's clock") as caught:
        run(model, 1)
    assert caught[0].filename == __file__ and model.iteration == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dt": 5e-324}, "1,000,000,000 steps"),
        ({"stop_time": 1e300}, "1,000,000,000 steps"),
        ({"snapshots": 0}, "snapshots must be"),
        ({"snapshots": 10**12}, "snapshots must be"),
        ({"memory": -1}, "memory must be"),
    ],
)
def test_settings_out_of_range_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Simulation(rough_world(), **{"dt": DT, "stop_time": DT} | settings)


def test_a_step_that_the_surface_solver_could_never_finish():
    with pytest.raises(ValueError, match="shorten dt"):
        busy_sphere(CPU()).stepper(1e12)


SHARED = None


def reads_a_global(x, y, z, t, state):
    return -1e-5 * SHARED.tracers["T"][0, 0, 0]


def test_a_forcing_that_closes_over_the_model_reads_the_copy(monkeypatch):
    def build(dye):
        def source(x, y, z, t, state, gain):
            return gain * field[0, 2, 2]

        model = busy_sphere(CPU(), forcing={"dye": Forcing(source, {"gain": 1e-4})})
        (field := model.tracers["dye"]).set(dye)
        return model

    expected = run(build(2.0), 3).tracers["dye"]
    np.testing.assert_array_equal(
        run(build(1.0).with_parameters(dye=2.0), 3).tracers["dye"], expected
    )

    monkeypatch.setitem(globals(), "SHARED", busy_sphere(CPU(), forcing={"dye": reads_a_global}))
    SHARED.set(dye=1.0)
    with pytest.raises(KernelError, match=r"a forcing reads `SHARED\.tracers`"):
        SHARED.with_parameters()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("name", ["to_xarray", "max_stable_dt", "dt_for", "save_restart"])
def test_leaving_the_tape_warns_unless_it_is_meant(make, name, tmp_path):
    leave = {
        "dt_for": dt_for,
        "save_restart": lambda model: save_restart(model, tmp_path / "restart.nc"),
    }.get(name, lambda model: getattr(model, name)())

    def J(model):
        leave(inactive)
        run(model, 1)
        leave(ad.stop_gradient(model))
        with pytest.warns(UserWarning, match="off the tape.*stop_gradient") as caught:
            leave(model)
        assert [warning.filename for warning in caught] == [__file__]
        return 0.0

    inactive = make()
    ad.vjp(J, make())


@pytest.mark.filterwarnings("error::UserWarning")
def test_writers_are_quiet_until_their_restart_is_read_back(tmp_path):
    def J(model):
        writers = NetCDFWriter(tmp_path / "out.nc", DT, mean=True), RestartWriter(file, DT)
        run(model, 2, *writers)
        with pytest.warns(UserWarning, match="written under this gradient"):
            load_restart(model, file)
        save_restart(ad.stop_gradient(model), file)
        load_restart(model, file)
        return 0.0

    file = tmp_path / "restart.nc"
    ad.vjp(J, rough_world())
