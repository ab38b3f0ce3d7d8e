"""Each rank has its own GPU, and its messages take the best way that MPI offers."""

import re

import pytest

SCRIPT = """
import os
import emulation

emulation.install(emulation.QUICK_GPUS)
import numpy as np
from emulation import api
from undertow.kernels import CUDA, Distributed
from undertow.kernels.extend import Collective, Segment

arch = Distributed(CUDA())
ranks, direct = arch.ranks, os.environ["UNDERTOW_CUDA_AWARE_MPI"] == "1"
assert ranks.is_cuda_aware == direct and arch.local == CUDA(ranks.rank)
if direct:
    emulation.make_cuda_aware(ranks)
swap = Collective(ranks, (Segment(1 - ranks.rank, 1, 3),))
for turn in range(3):
    message = arch.local.array(np.arange(3.0)) + 10.0 * (ranks.rank + turn)
    api.calls.clear()
    swap.submit(message)
    calls = api.calls.copy()
    mine, theirs = 10 * (ranks.rank + turn), 10 * (1 - ranks.rank + turn)
    assert message.to_numpy().tolist() == [mine, theirs + 1, theirs + 2]
assert (calls["wait"], calls["allocate"]) == (1, 0), calls
assert calls["upload"] == calls["download"] == (not direct), calls
assert arch.sum_over_ranks(arch.local.array([1.0 + ranks.rank])).item() == 3
assert api.contexts == {ranks.rank}, api.contexts
"""


@pytest.mark.parametrize("aware", ["0", "1"])
def test_real_cupy_on_two_ranks(mpiexec, emulated, tmp_path, monkeypatch, aware):
    monkeypatch.setenv("UNDERTOW_CUDA_AWARE_MPI", aware)
    result = mpiexec(2, "-c", SCRIPT, cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-3000:]


DOCTOR = """
import sys
import emulation

if sys.argv[1] == "emulated":
    emulation.install(emulation.QUICK_GPUS)
from undertow.experiments.cli import main

sys.exit(main(["doctor"]))
"""


@pytest.mark.validation
def test_the_doctor_on_two_ranks(mpiexec, cuda, request, tmp_path):
    where = "gpu" if request.config.getoption("gpu") else "emulated"
    result = mpiexec(2, "-c", DOCTOR, where, cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-3000:]
    assert re.findall(r"^(.*?) +ok:", result.stdout, re.M) == ["CPU", "CPU ranks", "GPU ranks"]
    assert "CUDA-aware; 2 ranks" in result.stdout
