"""`undertow doctor` reports what is installed, and fails only if something that is there fails."""

import re

import pytest

from undertow.experiments.cli import doctor, main
from undertow.kernels import CUDA
from undertow.kernels.core.errors import DeviceError


@pytest.fixture
def one_gpu(cuda, monkeypatch):
    monkeypatch.delenv("UNDERTOW_TRACEBACK", raising=False)
    monkeypatch.setattr(doctor, "device_count", lambda: 1)


def test_the_doctor_compares_real_cupy_with_the_cpu(one_gpu, capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    for line in (
        r"Packages +undertow \d.*numpy \d.*cupy",
        r"CPU +\d+ threads",
        r"Cache +/.*kernels, with \d+ kernels",
        r"MPI +\w",
        r"GPU 0 .*compute capability \d+\.\d.*NVRTC \d+\.\d",
        r"CPU +ok: J = .* from a central difference",
        r"GPU 0 +ok: J = .* from the CPU's",
    ):
        assert re.search(f"^{line}", report, re.MULTILINE), line


def test_a_missing_gpu_is_no_failure(monkeypatch, capsys):
    def none():
        raise DeviceError("CUDA() needs an NVIDIA driver")

    monkeypatch.setattr(doctor, "device_count", none)
    assert main(["doctor"]) == 0
    assert "none: CUDA() needs an NVIDIA driver" in capsys.readouterr().out


@pytest.mark.parametrize(("factor", "sign"), [(1 + 1e-8, "1.0e-08"), (None, "Traceback")])
def test_a_gpu_that_is_wrong_or_raises_is_reported(one_gpu, monkeypatch, capsys, factor, sign):
    def faulty(eta, arch, objective=doctor._objective):
        return objective(eta, arch) * (factor if isinstance(arch, CUDA) else 1.0)

    monkeypatch.setattr(doctor, "_objective", faulty)
    assert main(["doctor"]) == 1
    printed = capsys.readouterr()
    assert sign in printed.out.split("FAILED")[1] and "fails on: GPU 0." in printed.err
