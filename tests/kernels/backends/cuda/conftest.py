from collections import Counter

import emulation
import numpy as np
import pytest


@pytest.fixture
def to_cupy(cuda, request):
    if request.config.getoption("gpu"):
        return pytest.importorskip("cupy").array
    return lambda values: emulation.DeviceArray(np.array(values))


@pytest.fixture
def calls(cuda, monkeypatch):
    """Counts the calls of each method of the driver."""
    counts, driver = Counter(), cuda.backend.driver

    def counted(name, method):
        return lambda *args: counts.update([name]) or method(*args)

    for name in ("allocate", "upload", "download", "synchronize", "launch", "capture", "replay"):
        monkeypatch.setattr(driver, name, counted(name, getattr(driver, name)))
    return counts
