"""Ranks share one cached spin-up with each other, and with a single process."""

import pytest

SCRIPT = """
import oceans
from undertow.experiments import BoxMean, Experiment, SpinUp
from undertow.kernels import CPU
from undertow.model import Simulation

def experiment(steps=10, arch=CPU()):
    simulation = Simulation(oceans.rough_world(arch), dt=900, stop_time=9000)
    return Experiment(
        simulation=simulation,
        objective=BoxMean("u"),
        controls="taux",
        spin_up=SpinUp(steps * 900),
    )
"""


@pytest.mark.validation
def test_a_spin_up_is_shared_by_any_number_of_ranks(mpiexec, tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERTOW_CACHE", str(tmp_path / "cache"))
    (tmp_path / "script.py").write_text(SCRIPT)

    def run(ranks, steps):
        command = "sensitivity", "script.py", "--no-check", "--set", f"steps={steps}"
        result = mpiexec(ranks, "-m", "undertow.experiments", *command, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    assert "spin-up: 10 steps" in run(1, 10)
    split, whole = run(2, 14), run(1, 14)
    assert "spin-up: 4 steps" in split and "is taken from the cache" in whole
    J_split, J_whole = (float(text.split("J = ")[1].split()[0]) for text in (split, whole))
    assert J_split == pytest.approx(J_whole, rel=1e-7)
