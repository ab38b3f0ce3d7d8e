import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SUPPORT = Path(__file__).parents[2] / "support"


@pytest.fixture(scope="session")
def mpiexec():
    """Runs Python on some ranks. A hang fails the test."""
    pytest.importorskip("mpi4py")
    if not (launcher := shutil.which("mpiexec", path=os.path.dirname(sys.executable))):
        pytest.skip("there is no mpiexec in this environment; `pip install mpich`")

    def run(ranks, *args, cwd):
        command = [launcher, "-n", str(ranks), sys.executable, *map(str, args)]
        path = os.pathsep.join(filter(None, [str(SUPPORT), os.getenv("PYTHONPATH")]))
        seconds = 125 * max(4, ranks)  # because the ranks may have to share two cores
        env = os.environ | {"PYTHONPATH": path, "MPIEXEC_TIMEOUT": str(seconds)}
        return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)

    return run
