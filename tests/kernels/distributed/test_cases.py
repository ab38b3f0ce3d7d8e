"""MPI ranks share out the cases of a tuning, and agree with one process."""

import pytest
import xarray as xr

from undertow.experiments.cli import main

pytestmark = pytest.mark.validation
SCRIPT = """
import os
from linear_basin import basin, twin
from undertow.experiments import Control
from undertow.kernels import CPU

def experiment(arch=CPU(), by_rank=False):
    first = int(os.environ["PMI_RANK"]) if by_rank else 0
    controls = [Control("taux", uniform=True, prior=0.05), Control("gravity", log=True, prior=0.1)]
    return [twin(controls, basin(arch=arch), seed=first + n, held_out=n == 2) for n in range(3)]
"""


@pytest.mark.parametrize("ranks", [2, 5])  # five ranks could not tile these grids
def test_cases_on_ranks(mpiexec, tmp_path, ranks):
    (script := tmp_path / "cases.py").write_text(SCRIPT)
    command = ["tune", str(script), "--uncertainty", "--iterations", "4", "--out"]
    assert main([*command, str(tmp_path / "serial"), "--workers", "1"]) == 0
    run = mpiexec(ranks, "-m", "undertow.experiments", *command, "parallel", cwd=tmp_path)
    assert run.returncode == 0, run.stderr[-3000:]
    xr.testing.assert_equal(
        *(xr.load_dataset(tmp_path / f / "tuning.nc") for f in ("serial", "parallel"))
    )


def test_ranks_with_different_cases_are_refused(mpiexec, tmp_path):
    (tmp_path / "cases.py").write_text(SCRIPT)
    command = "-m", "undertow.experiments", "tune", "cases.py", "--set", "by_rank=true"
    run = mpiexec(2, *command, cwd=tmp_path)
    assert run.returncode and "each must build the same ones" in run.stderr
