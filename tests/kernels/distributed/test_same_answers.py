"""Gradients, tuning, output and restarts on several ranks, against one process."""

import contextlib
import shutil

import numpy as np
import on_ranks
import pytest
import xarray as xr
from stratified import DT

from undertow.kernels import CUDA
from undertow.model import Simulation, save_restart

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="emulating CUDA needs g++")

SHALLOW = ["shallow-periodic", "shallow-bounded"]
OTHER_USES = ["tuning", "plain"]
# Each cut meets both solvers and both domains.
QUICK = [
    (1, 1, [*SHALLOW, "implicit-bounded", "split-periodic"]),
    (1, 2, [*SHALLOW, "implicit-periodic", "split-bounded", *OTHER_USES, "files"]),
    (3, 1, ["implicit-bounded", "split-periodic"]),
    (2, 2, [*SHALLOW, "implicit-periodic", "split-bounded"]),
]
THOROUGH = [
    *[("cuda", *cut, [*on_ranks.WORK]) for cut in [(2, 1), (1, 3), (2, 2), (3, 3)]],
    # numba would take minutes over the hydrostatic model, for each size of tile.
    *[("cpu", *cut, SHALLOW + OTHER_USES) for cut in [(2, 2), (1, 4)]],
]


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("ranks") / "serial").mkdir()
    model = on_ranks.hydrostatic(CUDA(), "periodic", on_ranks.SURFACES["split"])
    save_restart(Simulation(model, dt=DT, stop_time=2 * DT).run(), folder.parent / "start.nc")
    with contextlib.chdir(folder):
        on_ranks.write(CUDA(), on_ranks.WORK)
    return folder


@pytest.mark.parametrize(
    ("child", "ny", "nx", "names"),
    [("cuda", *case) for case in QUICK]
    + [pytest.param(*case, marks=pytest.mark.validation) for case in THOROUGH],
)
def test_against_one_process(mpiexec, serial, child, ny, nx, names):
    (folder := serial.parent / f"{child}-{ny}-{nx}-{len(names)}").mkdir()
    result = mpiexec(ny * nx, on_ranks.__file__, child, ny, nx, *names, cwd=folder)
    assert result.returncode == 0, result.stderr[-3000:]
    written = ["snapshots", "means", "restart"] if "files" in names else []
    files, worst = sorted(folder.iterdir()), 0
    assert {file.stem for file in files} == {*names, *written}
    for file in files:
        found, expected = xr.load_dataset(file), xr.load_dataset(serial / file.name)
        assert found.attrs.keys() == expected.attrs.keys() and set(found) == set(expected)
        xr.testing.assert_equal(found.coords.to_dataset(), expected.coords.to_dataset())
        for name, values in expected.items():
            scale = np.abs(values.fillna(0)).max().item() or 1
            tolerance = 1e-8 if file.stem == "tuning" else 1e-11  # a search magnifies round-off
            np.testing.assert_allclose(
                found[name], values, rtol=0, atol=tolerance * scale, err_msg=f"{file.name} {name}"
            )
            if file.stem != "tuning":
                worst = max(worst, np.abs(found[name] - values).fillna(0).max().item() / scale)
            if "check_adjoint" in values.attrs:
                assert found[name].check_adjoint == pytest.approx(values.check_adjoint, rel=1e-11)
    print(f"\nOn {ny} x {nx} ranks, the largest relative difference is {worst:.1e}")
