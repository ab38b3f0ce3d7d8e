"""Gradients, tuning, output and restarts on several ranks, against one process."""

import contextlib

import numpy as np
import on_ranks
import pytest
import xarray as xr
from stratified import DT

from undertow.kernels import CPU
from undertow.model import Simulation, save_restart

SHALLOW = ["shallow-periodic", "shallow-bounded"]
SEARCHES = ["tuning", "errors"]  # which magnify round-off
OTHER_USES = ["tuning", "plain"]
# Every rank traces every kernel, so the costliest work has the fewest ranks.
QUICK = [
    ("cpu", 1, 2, ["implicit-periodic", "files", *OTHER_USES]),
    ("cpu", 2, 1, ["second-order"]),
    ("cpu", 2, 2, ["shallow-bounded"]),
    ("cuda", 3, 1, ["shallow-periodic"]),
]
THOROUGH = [
    (child, *cut, [*on_ranks.WORK])
    for child in ("cpu", "cuda")
    for cut in [(1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (2, 2), (3, 3)]
] + [("cpu", 1, 4, SHALLOW + OTHER_USES), ("cpu", 2, 2, ["closures", "shallow-closure"])]


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("ranks") / "serial").mkdir()
    model = on_ranks.hydrostatic(CPU(), "periodic", on_ranks.SURFACES["split"])
    save_restart(Simulation(model, dt=DT, stop_time=2 * DT).run(), folder.parent / "start.nc")
    return folder


@pytest.mark.parametrize(
    ("child", "ny", "nx", "names"),
    QUICK + [pytest.param(*case, marks=pytest.mark.validation) for case in THOROUGH],
)
def test_against_one_process(mpiexec, serial, child, ny, nx, names, request):
    if child == "cuda":
        request.getfixturevalue("cuda")  # which skips without g++
        child = "cuda" if request.config.getoption("gpu") else "emulated"
    with contextlib.chdir(serial):
        on_ranks.write(CPU(), [name for name in names if not (serial / f"{name}.nc").exists()])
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
            tolerance = 1e-8 if file.stem in SEARCHES else 1e-11
            np.testing.assert_allclose(
                found[name], values, rtol=0, atol=tolerance * scale, err_msg=f"{file.name} {name}"
            )
            if file.stem not in SEARCHES:
                worst = max(worst, np.abs(found[name] - values).fillna(0).max().item() / scale)
            if "check_adjoint" in values.attrs:
                assert found[name].check_adjoint == pytest.approx(values.check_adjoint, rel=1e-11)
    print(f"\nOn {ny} x {nx} ranks, the largest relative difference is {worst:.1e}")
