import gc
import os
from pathlib import Path

import emulation
import pytest

from undertow.kernels import CPU, CUDA

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
MODEL_TESTS = Path(__file__).with_name("model")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run CUDA on a GPU, not in emulation")


def pytest_configure(config):
    os.environ["UNDERTOW_VERIFY"] = "1"
    if not config.getoption("gpu") and emulation.is_available():
        emulation.install()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Leave what reads public data, and most models on emulated CUDA, to `make validate`.

    g++ is slow. A test of a model that asks for `cuda` by name still runs, to compare back ends.
    """
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        is_emulated = params.get("arch") == "cuda" and not config.getoption("gpu")
        if "data" in set(item.fixturenames) - set(params) or (
            is_emulated and item.path.is_relative_to(MODEL_TESTS)
        ):
            item.add_marker(pytest.mark.validation)


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Start cold, and leave the user's cache alone, unless they name one."""
    if "UNDERTOW_CACHE" not in os.environ:
        run = tmp_path_factory.getbasetemp()
        shared = run.parent if "PYTEST_XDIST_WORKER" in os.environ else run
        os.environ["UNDERTOW_CACHE"] = str(shared / "cache")


@pytest.fixture(scope="module", autouse=True)
def settled_heap():
    """Compiled kernels live to the end, and each search for garbage would go through them all."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def cuda(request):
    if not (request.config.getoption("gpu") or emulation.is_available()):
        pytest.skip("emulating CUDA needs CuPy and g++")
    return CUDA()


@pytest.fixture
def emulated(cuda, request):
    """The stand-in's state, for a test that cannot run on a GPU."""
    if request.config.getoption("gpu"):
        pytest.skip("this is for the stand-in")
    from emulation import api

    return api


@pytest.fixture(params=["cpu", "cuda"])
def arch(request):
    return CPU() if request.param == "cpu" else request.getfixturevalue("cuda")


@pytest.fixture
def each_architecture(arch, request, monkeypatch):
    """For a file whose helpers read a global `arch`."""
    monkeypatch.setattr(request.module, "arch", arch)


@pytest.fixture(scope="session")
def data():
    """The folder of public data, which is not part of the repository."""
    folder = Path(os.environ.get("UNDERTOW_TEST_DATA", SHARED_DATA))
    if not (folder / "upstream" / "etopo60.cdf").exists():
        pytest.skip(f"no public data in {folder}; set UNDERTOW_TEST_DATA")
    return folder


@pytest.fixture
def earth(data, monkeypatch):
    """The gallery reads the public data."""
    monkeypatch.setenv("UNDERTOW_DATA", str(data / "upstream"))


@pytest.fixture(scope="session")
def planet_files(tmp_path_factory):
    import planet  # which imports xarray, so only when it is needed

    return (folder := tmp_path_factory.mktemp("planet")), planet.write(folder)


@pytest.fixture
def analytic_planet(planet_files, monkeypatch):
    """The gallery reads the files of `planet`, in this process."""
    folder, registry = planet_files
    monkeypatch.setenv("UNDERTOW_DATA", str(folder))
    monkeypatch.setattr("undertow.experiments.datasets.REGISTRY", registry)


@pytest.fixture(params=["analytic_planet", pytest.param("earth", marks=pytest.mark.validation)])
def either_planet(request):
    request.getfixturevalue(request.param)


def pytest_terminal_summary(terminalreporter):
    """Shows what NVRTC has reported."""
    reports = terminalreporter.getreports("passed")
    lines = [value for r in reports for name, value in r.user_properties if name == "registers"]
    if lines:
        terminalreporter.section("registers")
        terminalreporter.line("\n".join(sorted(lines)))
