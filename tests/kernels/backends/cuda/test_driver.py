"""`CUDA()` says what is missing, and nothing overruns its memory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from undertow.kernels import CUDA, KernelError
from undertow.kernels.backends.cuda.runtime.driver import Driver

TESTS = Path(__file__).parents[3]


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(KernelError, match=r"CuPy, which is not installed.*pip install.*cuda13"):
        Driver(0)


@pytest.mark.parametrize(
    ("status", "version", "message"),
    [
        (35, 0, "needs an NVIDIA driver, and this machine has none"),
        (35, 11040, "newer NVIDIA driver: this one is for CUDA 11"),
        (100, 13000, "needs an NVIDIA GPU, and the driver finds none"),
        (999, 13000, "cannot start the NVIDIA driver"),
        (0, 13000, "no GPU 2; the devices are 0 to 1"),
    ],
)
def test_without_a_driver_or_a_gpu(monkeypatch, status, version, message):
    runtime = pytest.importorskip("cupy").cuda.runtime

    def count():
        if status:
            raise runtime.CUDARuntimeError(status)
        return 2

    monkeypatch.setattr(runtime, "getDeviceCount", count)
    monkeypatch.setattr(runtime, "driverGetVersion", lambda: version)
    with pytest.raises(KernelError, match=message):
        Driver(2)


@pytest.mark.parametrize("device", [-1, 0.5, "cuda:0"])
def test_a_bad_device(device):
    with pytest.raises(KernelError, match="whole number"):
        CUDA(device)


def test_the_command_never_falls_back_to_the_cpu(tmp_path):
    command = [sys.executable, "-m", "undertow.experiments", "sensitivity", "double-gyre"]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    result = subprocess.run(
        [*command, "--arch", "cuda"], cwd=tmp_path, env=hidden, capture_output=True, text=True
    )
    assert result.returncode == 1 and result.stderr.startswith("undertow: error: CUDA() needs")
    assert result.stderr.count("\n") == 1 and not list(tmp_path.iterdir())


OVERRUN = """
import emulation, numpy as np
from undertow.kernels import CUDA, index, kernel

@kernel
def fill(a):
    a[index()] = 1.0

emulation.install()
a = CUDA().zeros(500)
a.offset += 8
fill(CUDA())(a, ndrange=500)
CUDA().synchronize()
"""


@pytest.mark.validation
def test_under_address_sanitizer(emulated, tmp_path):
    found = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not all(map(os.path.isabs, found)):
        pytest.skip("g++ has no AddressSanitizer here")
    env = os.environ | {
        "LD_PRELOAD": " ".join(found),
        "ASAN_OPTIONS": "detect_leaks=0",
        "EMULATE_WITH_ASAN": "1",
        "PYTHONPATH": os.pathsep.join(
            filter(None, [str(TESTS / "support"), os.getenv("PYTHONPATH")])
        ),
    }

    def run(*args):
        return subprocess.run([sys.executable, *args], env=env, capture_output=True, text=True)

    (tmp_path / "overrun.py").write_text(OVERRUN)
    assert "heap-buffer-overflow" in run(tmp_path / "overrun.py").stderr
    files = (
        "ad/api/test_launch_configurations.py",
        "kernels/compiler/test_safety.py",
        "kernels/backends/cuda/test_launches.py",
    )
    wanted = "(cuda and not test_launches) or (each_item and not 70) or no_addition"
    result = run("-m", "pytest", "-qs", *(TESTS / f for f in files), "-k", wanted)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
