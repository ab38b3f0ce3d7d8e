"""Trouble on one rank stops them all, with one message."""

import numpy as np
import pytest
import xarray as xr

from undertow.kernels import CPU, Distributed, KernelError
from undertow.model import Field, RectilinearGrid

SCRIPT = """
import sys
import numpy as np, oceans
from undertow import ad
from undertow.experiments import BoxMean, Experiment
from undertow.kernels import CPU, Distributed
from undertow.model import Simulation

def experiment(trouble="none", arch=CPU()):
    def callback(model):
        if model.iteration == 2 and arch.ranks.rank == 1:
            if trouble == "nan":
                model.eta.local[4, 4] = np.nan
            elif trouble == "exit":
                sys.exit()
            elif trouble != "none":
                raise {"value": ValueError, "bug": KeyError}[trouble]("only on rank 1")

    simulation = Simulation(oceans.rough_world(arch), dt=900, stop_time=4500, callbacks=[callback])
    return Experiment(simulation=simulation, objective=BoxMean("u"), controls=["drag"])

if __name__ == "__main__":
    model = experiment(arch=Distributed(CPU())).simulation.model
    ad.grad(lambda u: (model.with_parameters(u=u).u.local ** 2).sum())(model.u)
"""
UNDERTOW = "-m", "undertow.experiments"


@pytest.fixture
def script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    return "script.py"


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("nan", "error: the run blew up"),
        ("value", "script.py, line 17: only on rank 1"),
        ("bug", "KeyError: 'only on rank 1'"),
        ("exit", "rank 1 ended while others waited"),
    ],
)
def test_one_rank_fails(mpiexec, script, tmp_path, trouble, message):
    result = mpiexec(2, *UNDERTOW, "check", script, "--set", f"trouble={trouble}", cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.count(message) == 1, result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "results").exists()


def test_a_result_that_differs_between_ranks_is_refused(mpiexec, script, tmp_path):
    result = mpiexec(2, script, cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.count("the result differs between ranks") == 1


@pytest.mark.parametrize(
    ("name", "message"), [("jet", "spectral models cannot be"), ("column-mixing", "among 2 ranks")]
)
def test_what_cannot_be_distributed_says_so(mpiexec, tmp_path, name, message):
    result = mpiexec(2, *UNDERTOW, "run", name, cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and message in result.stderr


def test_the_command_resumes_on_other_ranks(mpiexec, script, tmp_path):
    def run(ranks, days, *options):
        (tmp_path / script).write_text(SCRIPT.replace("4500", str(days * 4500)))
        result = mpiexec(ranks, *UNDERTOW, "run", script, "--every", 1 / 96, *options, cwd=tmp_path)
        assert result.returncode == 0 and result.stdout.count("J = ") == 1, result.stderr

    run(1, 2, "--out", "whole")
    run(2, 1)
    run(1, 2, "--resume")
    whole, parts = (
        xr.load_dataset(tmp_path / f / "output.nc") for f in ("whole", "results/script")
    )
    xr.testing.assert_equal(whole, parts)


def test_what_a_tile_cannot_answer_is_refused():
    pytest.importorskip("mpi4py")
    grid = RectilinearGrid(Distributed(CPU()), (2, 3, 4), x=(0, 1), y=(0, 1), z=(-1, 0))
    field = Field(grid, values=2.0)
    assert float(field[1].sum()) == 24 and np.array_equal(field.mean(axis=(1, 2)), [2, 2])
    for attempt in (
        lambda: field[0, 1],
        lambda: (2 * field)[..., :4],
        field.ravel,
        field.transpose,
    ):
        with pytest.raises(KernelError, match="only its tile"):
            attempt()
    with pytest.raises(KernelError, match="only one of y and x"):
        field.sum(axis=2)
    with pytest.raises(KernelError, match="must make 1"):
        Distributed(CPU(), (2, 2))
