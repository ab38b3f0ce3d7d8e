"""Every model through the real CuPy and NVRTC: its derivatives, registers and warm steps."""

import functools
import gc
import pickle
import re
from typing import NamedTuple

import emulation
import numpy as np
import pytest
from architectures import assert_close
from atmospheres import busy_atmosphere, busy_barotropic, busy_primitive
from controls import controls
from oceans import plane, rough_world
from stratified import busy_plane, busy_sphere, eddying_sphere

from undertow import ad
from undertow.kernels import CPU, CUDA, KernelError
from undertow.kernels.backends import cache
from undertow.kernels.backends.cuda.runtime import driver, utility_kernels
from undertow.kernels.backends.cuda.runtime.modules import ModuleCache, with_prelude
from undertow.model import Simulation

QUICK = [rough_world, busy_sphere, busy_atmosphere, busy_primitive]
SLOW = [plane, eddying_sphere, busy_plane, busy_barotropic]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.validation)


EVERY_MODEL = [*QUICK, *map(slow, SLOW)]
on_sm_80 = pytest.mark.parametrize("gpu", [80], indirect=True)


class Usage(NamedTuple):
    spilled: int
    registers: int
    title: str
    source: str
    ptx: str


@functools.cache
def compiled(source, architecture, compile_for=driver.compile_for):
    """The disk cache keeps the compiler's report too."""

    def build(source):
        return pickle.dumps(compile_for(source, architecture, "--ptxas-options=-v"))

    toolchain = repr(("report", driver._nvrtc().getVersion(), architecture, driver._OPTIONS))
    return pickle.loads(cache.load_binary(source, toolchain, build))


def usage(sources, architecture):
    """What NVRTC says of each generated kernel."""
    for source in sources - {utility_kernels.source()}:
        _, ptx, log = compiled(with_prelude(source), architecture)
        assert "warning" not in log
        for text in source.split("// '")[1:]:
            title, name = re.match(r"(.*)'\n.* (part\d+)\(", text).groups()
            (entry,) = (e for e in ptx.split(".entry ") if e.startswith(f"{name}("))
            found = re.search(rf"for {name}\n.* (\d+) bytes spill stores.*\n.*Used (\d+) reg", log)
            yield Usage(int(found[1]), int(found[2]), title, text, entry)


@pytest.fixture
def gpu(cuda, request, monkeypatch):
    """A GPU whose kernels NVRTC compiles. The stand-in's is an sm_90, unless a test chooses."""
    monkeypatch.setattr(driver, "compile_for", compiled)
    number = emulation.GPUS.index(getattr(request, "param", 90))
    return cuda if request.config.getoption("gpu") else CUDA(number)


@pytest.fixture
def sources(monkeypatch):
    """The source of each module that is launched from now on, other than by an older graph."""
    found, function = set(), ModuleCache.function

    def noted(modules, source, name):
        found.add(source)
        return function(modules, source, name)

    monkeypatch.setattr(ModuleCache, "function", noted)
    return found


def require_no_spills(sources, architecture, record_property, label):
    kernels = [*usage(sources, architecture)]
    assert any(kernel.title.startswith("adjoint") for kernel in kernels)
    assert not [(kernel.title, kernel.spilled) for kernel in kernels if kernel.spilled]
    for kernel in kernels:
        # An access whose address space is unknown is slower.
        assert not re.search(r"\b(atom|red|ld|st)\.(?!global|param|local)", kernel.ptx), (
            kernel.title
        )
    most = max(kernels)
    summary = f"{most.registers} registers ({most.spilled} B spilled) in {most.title}"
    record_property("registers", f"{label}, {architecture}: {summary}")
    return kernels


def objective_for(model, steps=4, snapshots=2):
    """Each variable counts as much as the others."""
    dt = min(900, 0.4 * model.max_stable_dt())
    sizes = {name: float(np.abs(field.to_numpy()).max()) for name, field in model.state().items()}

    def objective(model):
        simulation = Simulation(model, dt=dt, stop_time=(steps - 0.5) * dt, snapshots=snapshots)
        final = simulation.run().state()
        return sum(((final[name] / size) ** 2).sum() for name, size in sizes.items() if size)

    return objective


def gradient(model):
    return controls(ad.grad(objective_for(model))(model))


def assert_same_derivatives(found, expected, model, tolerance=1e-11):
    """A derivative that cancels to round-off, as that by the density may, is left out."""
    effects = {n: np.abs(np.asarray(expected[n]) * controls(model)[n]).max() for n in expected}
    noise = [n for n, effect in effects.items() if 0 < effect < 1e-13 * max(effects.values())]
    assert len(noise) < len(expected) / 4
    for name in expected.keys() - noise:
        assert_close(found[name], expected[name], tolerance)


@pytest.mark.parametrize("make", EVERY_MODEL)
def test_real_cupy_gradient(gpu, sources, record_property, make):
    expected = gradient(model := make(CPU()))
    for seed in (1, 2):
        emulation.shuffle_from(seed)
        assert_same_derivatives(gradient(make(gpu)), expected, model)
    require_no_spills(sources, "sm_90", record_property, make.__name__)


def hessian_vector_product(model):
    """By the state and the numbers, along a random direction."""
    random, objective = np.random.default_rng(0), objective_for(model)
    x = {n: np.asarray(value)[()] for n, value in controls(model).items()}
    x = {n: value for n, value in x.items() if n in model.state() or not value.ndim}
    v = {n: (random.normal(size=a.shape) * np.abs(a).max()).astype(a.dtype) for n, a in x.items()}
    v = {name: direction[()] for name, direction in v.items()}
    return ad.hvp(lambda values: objective(model.with_parameters(**values)), x, v)


@pytest.mark.parametrize("make", [plane, *map(slow, QUICK + SLOW[1:])])
def test_real_cupy_hessian_vector_product(gpu, sources, record_property, make):
    expected = hessian_vector_product(model := make(CPU()))
    assert_same_derivatives(hessian_vector_product(make(gpu)), expected, model, 1e-9)
    label = f"{make.__name__}, second order"
    require_no_spills(sources, "sm_90", record_property, label)


@pytest.mark.parametrize("snapshots", [3, slow(None)], ids=["checkpointed", "taped"])
@pytest.mark.parametrize("make", EVERY_MODEL)
def test_real_cupy_warm_steps_stay_on_the_device(gpu, calls, make, snapshots):
    """Twelve more steps add nothing but launches, forward and in a gradient."""
    gc.freeze()  # or each collection would go through all the kernels so far
    model = make(gpu)
    for run in (lambda f: f(model.with_parameters()), lambda f: ad.grad(f)(model)):
        counts = []
        for steps in (8, 20, 8, 20):  # the first two warm the memory and the graphs
            objective = objective_for(model, steps, snapshots)
            gc.collect()  # The last run's model gives its memory back.
            calls.clear()
            run(objective)
            counts.append(calls.copy())
        more = counts[-1] - counts[-2]
        assert more["replay"] >= 12 and more.keys() <= {"launch", "replay"}, more


@pytest.mark.parametrize("make", [*map(slow, QUICK + SLOW)])
@on_sm_80
def test_no_spills_on_sm_80(gpu, sources, record_property, make):
    gradient(make(gpu))
    require_no_spills(sources, "sm_80", record_property, make.__name__)


@pytest.mark.parametrize("make", [rough_world, *map(slow, QUICK[1:] + SLOW)])
@on_sm_80
def test_float32_kernels_neither_spill_nor_widen(gpu, sources, record_property, make):
    gradient(make(gpu, dtype="float32"))
    for target in ("sm_80", "sm_90"):
        kernels = require_no_spills(sources, target, record_property, f"{make.__name__}, float32")
    # A table that is not on the grid, as in `Stirring`, keeps the type that it was given.
    kernels = [k for k in kernels if not re.search(r"double\* \w+_rates =", k.source)]
    wide = {k.title for k in kernels if re.search(r"(add|sub|div|fma)(\.\w+)*\.f64", k.ptx)}
    # Sums, and arithmetic on Python's floats, are float64 on purpose.
    assert not {
        title for title in wide if not re.search("^numbers of|add_up|apply_elementwise", title)
    }


def test_products_and_sums_are_not_fused(cupy):
    source = 'extern "C" __global__ void f(double* a) { a[0] = a[1] * a[2] + a[3]; }'
    ptx = driver.compile_for(source, "sm_80").ptx
    assert "mul.rn.f64" in ptx and "fma" not in ptx


@pytest.mark.parametrize("architecture", ["sm_80", "compute_80"])
def test_the_utility_kernels(cupy, architecture):
    binary = driver.compile_for(with_prelude(utility_kernels.source()), architecture).binary
    assert binary.endswith(b"\0")


def test_an_error_shows_the_log(cupy):
    with pytest.raises(KernelError, match="nonsense"):
        driver.compile_for("nonsense", "sm_80")
