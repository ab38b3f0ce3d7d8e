"""NVIDIA's own compiler, which needs no GPU, on the source that emulation has run."""

import re

import pytest
from atmospheres import busy_atmosphere, busy_primitive
from oceans import plane, rough_world
from stratified import busy_plane, busy_sphere, eddying_sphere

from undertow import ad
from undertow.kernels import KernelError
from undertow.kernels.backends.cuda.runtime import driver, utility_kernels
from undertow.kernels.backends.cuda.runtime.modules import with_prelude
from undertow.model import Simulation
from undertow.model.boundaries import halos
from undertow.model.fields import field
from undertow.model.models.shallow_water import equations

pytest.importorskip("cupy")

MODEL_KERNELS = {
    name
    for module in (field, halos, equations)
    for name, value in vars(module).items()
    if hasattr(value, "py_func")
}


def launched_sources(cuda, monkeypatch, run):
    modules, sources = cuda.backend.modules, {}
    function = modules.function
    monkeypatch.setattr(
        modules, "function", lambda source, name: function(sources.setdefault(source, source), name)
    )
    run()
    return [source for source in sources if source != utility_kernels.source()]


def gradient_of_the_model(cuda, dtype):
    def f(model):
        Simulation(model, dt=900, stop_time=1800).run()
        return model.eastward_transport(range(3), 2)

    for make in (rough_world, plane):
        ad.grad(f)(make(cuda, dtype))


def compiled_parts(source, architecture):
    """The title, source, PTX, registers and spilled bytes of each kernel in a module."""
    binary, ptx, log = driver.compile_for(with_prelude(source), architecture, "--ptxas-options=-v")
    assert binary.startswith(b"\x7fELF") and "warning" not in log
    for text in source.split("// '")[1:]:
        title, name = re.match(r"(.*)'\n.* (part\d+)\(", text).groups()
        (entry,) = (e for e in ptx.split(".entry ") if e.startswith(f"{name}("))
        usage = re.search(rf"for {name}\n.* (\d+) bytes spill stores.*\n.*Used (\d+) reg", log)
        yield title, text, entry, int(usage[2]), int(usage[1])


@pytest.mark.parametrize(
    ("dtype", "architecture"),
    [
        ("float32", "sm_80"),
        pytest.param("float32", "sm_90", marks=pytest.mark.validation),
        pytest.param("float64", "sm_80", marks=pytest.mark.validation),
        pytest.param("float64", "sm_90", marks=pytest.mark.validation),
    ],
)
def test_the_shallow_water_kernels(cuda, monkeypatch, record_property, dtype, architecture):
    sources = launched_sources(cuda, monkeypatch, lambda: gradient_of_the_model(cuda, dtype))
    usage = {}
    for source in sources:
        for title, text, ptx, registers, spilled in compiled_parts(source, architecture):
            if title.removeprefix("adjoint of ") not in MODEL_KERNELS:
                continue
            usage[title] = max(usage.get(title, (0, 0)), (registers, spilled))
            assert not re.search(r"\b(atom|red|ld|st)\.(?!global|param|local)", ptx), title
            assert "fma.rn" not in ptx or re.search(r"(sin|cos)f?\(", text), title
            if dtype == "float32" and title.endswith("sum_transport_x"):
                continue  # its total is float64 on purpose
            if dtype == "float32":
                # CUDA's `sinf` makes one float64 product, for angles beyond 105,615.
                allowed = ["mul"] * len(re.findall(r"(?:sin|cos)f\(", text))
                assert re.findall(r"(\w+)(?:\.\w+)*\.f64(?<!cvt.rn.f32.f64)\s", ptx) == allowed
    assert usage.keys() == MODEL_KERNELS | {f"adjoint of {name}" for name in MODEL_KERNELS}
    record_property("registers", (f"{dtype} {architecture}", usage))


@pytest.mark.parametrize(
    "make",
    [
        busy_sphere,
        pytest.param(busy_plane, marks=pytest.mark.validation),
        busy_atmosphere,
        pytest.param(busy_primitive, marks=pytest.mark.validation),
        pytest.param(eddying_sphere, marks=pytest.mark.validation),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "architecture"),
    [("float64", "sm_90"), pytest.param("float32", "sm_80", marks=pytest.mark.validation)],
)
def test_the_other_models(cuda, monkeypatch, make, dtype, architecture):
    def f(model):
        Simulation(model, dt=900, stop_time=1800).run()
        return sum(field.sum() for field in model.state().values())

    sources = launched_sources(cuda, monkeypatch, lambda: ad.grad(f)(make(cuda, dtype=dtype)))
    parts = [part for source in sources for part in compiled_parts(source, architecture)]
    title, *_, registers, spilled = max(parts, key=lambda part: part[3:])
    print(
        f"\n{len(parts)} kernels; {title} has the most registers: {registers} ({spilled} B spilled)"
    )
    for title, _, ptx, *_ in parts if dtype == "float32" else ():
        is_a_sum = "add_up" in title or "apply_elementwise" in title
        assert is_a_sum or not re.search(r"(add|sub|div|fma)(\.\w+)*\.f64", ptx), title


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90", "compute_80"])
def test_the_utility_kernels(architecture):
    assert driver.compile_for(with_prelude(utility_kernels.source()), architecture).binary.endswith(
        b"\0"
    )


def test_an_error_shows_the_log():
    with pytest.raises(KernelError, match="nonsense"):
        driver.compile_for("nonsense", "sm_80")
