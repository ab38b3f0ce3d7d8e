"""A fingerprint changes with every value and all user code that an object can reach."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from undertow.experiments.spin_up.fingerprints import fingerprint
from undertow.kernels import CPU
from undertow.kernels.extend import SINGLE_PROCESS
from undertow.model import Field, LatitudeLongitudeGrid

HELPERS = "def taper(x):\n    return x * 11\ndef late(x):\n    return x * 12\nUNUSED = 90\n"
SCRIPT = """
import dataclasses, functools, math
import numpy as np, xarray as xr
import my_helpers
from undertow.kernels import kernel

RATE, DAYS = 13, 91
TABLE = xr.DataArray(np.array([14.0]), dims="x")

@kernel
def fill(a):
    a[0] = 15

@functools.cache
def cached():
    return 16

class Base:
    power = 17
    @property
    def size(self):
        return 18

@dataclasses.dataclass(frozen=True)
class Closure(Base):
    factor: float = 19
    def flux(self, x, floor=20):
        from my_helpers import late
        return [my_helpers.taper(n) * RATE + late(n) for n in x], TABLE, fill, cached(), math.sin(x)

def scaled(by):
    return lambda x: x * by

def objective(model):
    return 92

parts = Closure(), scaled(21), functools.partial(scaled, 22), {"a", "b23"}
"""


def test_edits_change_the_fingerprint_only_if_they_can_be_reached(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def after_edit(old, new):
        (tmp_path / "my_helpers.py").write_text(HELPERS.replace(old, new))
        Path(script := tmp_path / "script.py").write_text(SCRIPT.replace(old, new))
        try:
            return fingerprint(runpy.run_path(str(script))["parts"], SINGLE_PROCESS)
        finally:
            del sys.modules["my_helpers"]

    original = after_edit("", "")
    for old, new in [*((str(n), "77") for n in range(11, 24)), ("sin", "cos"), ("+", "-")]:
        assert after_edit(old, new) not in (original, None), old
    for old, new in [("90", "7"), ("91", "7"), ("92", "7"), ("\n\n", "\n#\n\n")]:
        assert after_edit(old, new) == original, old


def test_every_part_of_a_grid_counts():
    def of(value=1.0, **changes):
        options = {"longitude": (0, 8), "latitude": (0, 8), "z": (0, -50, -100), "depth": 90}
        grid = LatitudeLongitudeGrid(CPU(), (2, 4, 4), **options | changes)
        return fingerprint(Field(grid, values=value), SINGLE_PROCESS)

    changes = {"value": 2.0, "depth": 80, "radius": 6e6, "dtype": np.float32, "z": (0, -40, -100)}
    assert of() == of()
    assert len({of(), *(of(**{name: value}) for name, value in changes.items())}) == 6


@pytest.mark.parametrize("hidden", [(n for n in range(3)), sys._getframe()])
def test_an_object_that_cannot_be_read_has_no_fingerprint(hidden):
    assert fingerprint(lambda: hidden, SINGLE_PROCESS) is None
