"""Counting the ranks from the variables that a scheduler or an MPI launcher sets."""

import os

import pytest

from undertow.kernels.distributed.mpi import launched_ranks

SHELL = {"SLURM_PTY_PORT": "4000", "SLURM_STEP_NUM_TASKS": "8", "SLURM_TASK_PID": "0"}


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({"SLURM_STEP_NUM_TASKS": "8"}, 8),
        (SHELL, 1),
        (SHELL | {"PMI_SIZE": "8"}, 1),
        (SHELL | {"PMI_SIZE": "8", "MPI_LOCALNRANKS": "8"}, 8),
        (SHELL | {"PMI_SIZE": "8", "OMPI_COMM_WORLD_SIZE": "2"}, 2),
        (SHELL | {"SLURM_TASK_PID": "own"}, 8),
    ],
)
def test_an_interactive_slurm_shell_is_not_a_rank(monkeypatch, variables, count):
    own = {name: text.replace("own", str(os.getpid())) for name, text in variables.items()}
    monkeypatch.setattr(os, "environ", own)
    assert launched_ranks() == count
