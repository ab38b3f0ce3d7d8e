"""Control groups, schedulers and signals."""

import os
import signal
import threading

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, index, kernel, launch, program
from undertow.kernels.backends.cpu.runtime import limits
from undertow.kernels.distributed.mpi import launched_ranks

VERSION_1 = {
    "cpu/job/cpu.cfs_quota_us": "150000",
    "cpu/job/cpu.cfs_period_us": "100000",
    "cpu/job/step/cpu.cfs_quota_us": "-1",
    "cpu/job/step/cpu.cfs_period_us": "100000",
    "memory/job/step/memory.limit_in_bytes": "1000000",
    "memory/memory.limit_in_bytes": "9223372036854771712",
}
VERSION_2 = {
    "job/cpu.max": "150000 100000",
    "job/step/cpu.max": "max 100000",
    "job/memory.max": "1000000",
    "job/step/memory.max": "max",
}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/\n", VERSION_1),
        ("0::/job/step\n", VERSION_2),
        # A container sees its own group as the root.
        ("0::/a job\n", {"a job/cpu.max": "150000 100000", "a job/memory.max": "1000000"}),
        ("0::/elsewhere\n", {"cpu.max": "150000 100000", "memory.max": "1000000"}),
    ],
)
def test_the_limits_of_a_control_group_and_its_ancestors(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "HIERARCHY", tmp_path)
    monkeypatch.setattr(limits, "usable_cores", lambda: set(range(64)))
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert (limits.available_threads(), CPU().capacity()) == (2, 1e6)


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


@kernel
def churn(new, c, turns):
    x = c[index()]
    for _ in range(turns):
        x = np.sin(x + 1.0)
    new[index()] = x


@pytest.fixture
def chain():
    """Thirty launches, each as slow as `turns` asks, that count themselves."""

    @program
    def run(c, done, turns):
        for _ in range(30):
            launch(CPU(1), None, (1,), churn, new := CPU().zeros(1), c, turns)
            c = new
            done += 1.0
        return c

    return run


@pytest.mark.skipif(os.name != "posix", reason="it sends itself a signal")
@pytest.mark.parametrize("sweep", ["forward", "reverse"])
def test_ctrl_c_stops_a_replay_partway(chain, sweep):
    def interrupt_soon(*_):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()

    def J(c, turns, hook):
        result = chain(c, done, turns)
        ad.linear_rule(lambda _: None, hook)(result)
        return result

    done, c = CPU().zeros(1), CPU().array([0.5])
    for _ in range(2):
        ad.grad(J)(c, 1, lambda _: None), chain(c, done, 1)
    done[...] = 0.0
    with pytest.raises(KeyboardInterrupt) as caught:
        if sweep == "forward":
            interrupt_soon()
            chain(c, done, 10**7)
        else:
            ad.grad(J)(c, 10**6, interrupt_soon)
    if sweep == "forward":
        assert float(done[0]) < 30
    else:
        assert "reverse" in [entry.name for entry in caught.traceback]


def test_a_replay_that_pauses_gives_the_same_result(chain):
    done, c = CPU().zeros(1), CPU().array([0.5])
    fixed_point = float(chain(c, done, 100)[0])
    assert float(chain(c, done, 3 * 10**6)[0]) == fixed_point and float(done[0]) == 60
