import os
from pathlib import Path

import pytest

from undertow.kernels import CPU

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Start cold, and leave the user's cache alone, unless they name one."""
    if "UNDERTOW_CACHE" not in os.environ:
        run = tmp_path_factory.getbasetemp()
        shared = run.parent if "PYTEST_XDIST_WORKER" in os.environ else run
        os.environ["UNDERTOW_CACHE"] = str(shared / "cache")


@pytest.fixture
def arch():
    return CPU()


@pytest.fixture(scope="session")
def data():
    """The folder of public data, which is not part of the repository."""
    folder = Path(os.environ.get("UNDERTOW_TEST_DATA", SHARED_DATA))
    if not (folder / "upstream" / "etopo60.cdf").exists():
        pytest.skip(f"no public data in {folder}; set UNDERTOW_TEST_DATA")
    return folder
