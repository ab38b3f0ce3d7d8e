"""Programs replay on several ranks, though MPI's own state changes at every exchange."""

SCRIPT = """
import warnings

import emulation
import on_ranks
from stratified import DT
from undertow.kernels import CUDA, Distributed, program
from undertow.model import Simulation
from undertow.model.halos import fill_halos

emulation.install()
warnings.filterwarnings("error", "this program is recorded anew")
model = on_ranks.hydrostatic(Distributed(CUDA(), (1, 2)), "bounded", on_ranks.SURFACES["split"])
Simulation(model, dt=DT / 10, stop_time=6 * DT).run()
recordings = []


@program
def exchange(name="u"):
    recordings.append(name)
    fill_halos(model.grid, getattr(model, name))  # so that every attribute in reach is watched


for _ in range(3):
    exchange()
assert len(recordings) == 1, recordings
"""


def test_a_program_that_exchanges_halos_is_recorded_once(mpiexec, tmp_path, cuda):
    result = mpiexec(2, "-c", SCRIPT, cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-3000:]
