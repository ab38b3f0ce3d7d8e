"""Programs replay on several ranks, though MPI's own state changes at every exchange."""

SCRIPT = """
import warnings

import on_ranks
from stratified import DT
from undertow.kernels import CPU, Distributed, program
from undertow.model import Simulation
from undertow.model.boundaries.halos import fill_halos

warnings.filterwarnings("error", "the program .* runs as plain Python")
model = on_ranks.hydrostatic(Distributed(CPU(), (1, 2)), "bounded", on_ranks.SURFACES["split"])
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


def test_a_program_that_exchanges_halos_is_recorded_once(mpiexec, tmp_path):
    result = mpiexec(2, "-c", SCRIPT, cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-3000:]


CALLBACK = """
import numpy as np
import on_ranks
from stratified import DT
from undertow.kernels import CPU, Distributed
from undertow.model import Simulation

def raise_one_tile(model):
    if model.grid.tile.window[1].start == 0:
        model.eta.local[:, :columns] += 0.1

found, columns = [], None
for arch in Distributed(CPU(), (1, 2)), CPU():
    model = on_ranks.hydrostatic(arch, "bounded", on_ranks.SURFACES["split"])
    columns = columns or model.grid.tile.whole[1] // 2
    Simulation(model, dt=DT, stop_time=3 * DT, callbacks=[raise_one_tile]).run()
    found.append(model.grid.tile.gathered(model.eta.to_numpy()))
np.testing.assert_allclose(*found, atol=1e-12)

from mpi4py import MPI
assert MPI.Query_thread() == MPI.THREAD_SERIALIZED
"""


def test_a_callback_that_changes_one_tile(mpiexec, tmp_path):
    result = mpiexec(2, "-c", CALLBACK, cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-3000:]
