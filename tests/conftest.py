import gc
import os
import shutil
from pathlib import Path

import emulation
import pytest

from undertow.kernels import CPU, CUDA

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run CUDA on a GPU, not in emulation")


def pytest_configure(config):
    os.environ["UNDERTOW_VERIFY"] = "1"
    if not config.getoption("gpu"):
        emulation.install()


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
    if not (request.config.getoption("gpu") or shutil.which("g++")):
        pytest.skip("emulating CUDA needs g++")
    return CUDA()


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


def pytest_terminal_summary(terminalreporter):
    """Shows what NVRTC has reported."""
    reports = terminalreporter.getreports("passed")
    columns = dict(
        value for r in reports for name, value in r.user_properties if name == "registers"
    )
    if columns:
        terminalreporter.section("registers (and bytes spilled)")
        rows = [["", *sorted(columns)]]
        for title in sorted(next(iter(columns.values())), key=lambda t: t.split()[::-1]):
            rows.append([title, *("{} ({})".format(*columns[c][title]) for c in rows[0][1:])])
        for title, *cells in rows:
            terminalreporter.line(f"{title:<30}" + "".join(f"{cell:>16}" for cell in cells))
