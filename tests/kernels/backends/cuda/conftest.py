from collections import Counter

import pytest


@pytest.fixture
def cupy(cuda):
    import cupy

    return cupy


@pytest.fixture
def calls(cuda, request, monkeypatch):
    """Counts what CUDA is asked to do: in the stand-in, or on a GPU, in our driver."""
    if not request.config.getoption("gpu"):
        (counts := request.getfixturevalue("emulated").calls).clear()
        return counts
    from undertow.kernels.backends.cuda.runtime.driver import Driver

    def counted(name, method):
        return lambda *args: counts.update([name]) or method(*args)

    counts = Counter()
    for name in ("allocate", "upload", "download", "synchronize", "launch", "capture", "replay"):
        label = "wait" if name == "synchronize" else name
        monkeypatch.setattr(Driver, name, counted(label, getattr(Driver, name)))
    return counts
