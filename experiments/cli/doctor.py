"""`undertow doctor` describes the installation, and tries a gradient on each architecture."""

from __future__ import annotations

import functools
import math
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undertow import ad
from undertow.kernels import CPU, CUDA, Distributed, KernelError
from undertow.kernels.extend import Ranks, available_threads, cache, device_count, gpu
from undertow.model import (
    BetaPlane,
    QuadraticDrag,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
    Viscosity,
    WindStress,
)

_PACKAGES = (
    "undertow numpy scipy llvmlite numba xarray netCDF4 matplotlib mpi4py jax torch cupy "
    "cupy-cuda12x cupy-cuda13x"
)
_SETTINGS = re.compile(r"UNDERTOW_.*|CUDA_VISIBLE_DEVICES|CUDA_PATH|(OMP|NUMBA)_NUM_THREADS")
_STEP = 1e-4  # the relative step of the central difference
_DIFFERENCE_TOLERANCE, _ROUNDING_TOLERANCE = 1e-6, 1e-10


def examine(ranks: Ranks) -> None:
    """Print the report, and raise `ValueError` if an architecture that is present fails."""
    _show("Python", f"{platform.python_version()} on {platform.platform()}")
    _show("Packages", ", ".join(filter(None, map(_version, _PACKAGES.split()))))
    settings = [f"{k}={v}" for k, v in sorted(os.environ.items()) if _SETTINGS.fullmatch(k)]
    _show("Settings", " ".join(settings) or "none")
    _show("CPU", f"{available_threads()} threads, {CPU().capacity() / 1e9:.3g} GB")
    _show("Cache", _describe_cache())
    _show("MPI", _describe_mpi(ranks))
    gpus = _show_gpus()

    trials: dict[str, Callable[[], Any]] = {"CPU": CPU}
    if ranks.count == 1:
        trials |= {f"GPU {n}": functools.partial(CUDA, n) for n in gpus}
    else:
        trials["CPU ranks"] = lambda: Distributed(CPU())
        if not ranks.any(not gpus):
            trials["GPU ranks"] = _show_gpus_of_ranks
    print("\nThe gradient of a small shallow-water run:")
    if failed := _compare(trials, ranks):
        raise ValueError(f"the gradient fails on: {', '.join(failed)}. Please report all the above")


def _show(label: str, text: str) -> None:
    print(f"{label:<11}{text}", flush=True)


def _version(package: str) -> str | None:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return None


def _describe_cache() -> str:
    folder = cache.directory()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        sizes = [entry.stat().st_size for entry in folder.glob("*.bin")]
    except OSError as error:
        return f"{folder} cannot be written ({error.strerror}); set UNDERTOW_CACHE"
    return f"{folder}, with {len(sizes)} kernels in {sum(sizes) / 1e6:.3g} MB"


def _describe_mpi(ranks: Ranks) -> str:
    if not _version("mpi4py"):
        return "mpi4py is not installed"
    # This does not start MPI, which on some clusters would abort a process outside a job.
    command = [sys.executable, "-m", "mpi4py", "--mpi-lib-version"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        return f"mpi4py cannot load an MPI library: {result.stderr.strip()}"
    library = " ".join(result.stdout.partition("\n")[0].split())
    if ranks.count == 1:
        return f"{library}; to try it, run `mpiexec -n 2 undertow doctor`"
    aware = "CUDA-aware" if ranks.is_cuda_aware else "not CUDA-aware"
    return f"{library}, {aware}; {ranks.count} ranks, {ranks.ranks_per_node} on this machine"


def _show_gpus() -> list[int]:
    """Describe each GPU, or say why there is none, and return their numbers."""
    try:
        numbers = [*range(device_count())]
    except KernelError as error:
        _show("GPU", f"none: {error}")
        return []
    for number in numbers:
        try:
            _show(f"GPU {number}", gpu(number).driver.describe())
        except Exception as error:
            _show(f"GPU {number}", f"unusable: {error}")
    return numbers


def _show_gpus_of_ranks() -> Distributed:
    arch = Distributed(CUDA())
    places = arch.ranks.allgather(f"{platform.node()}:{arch.backend.device}")
    _show("Their GPUs", " ".join(places))
    return arch


def _objective(eta: Any, arch: Any) -> Any:
    """Return the mean of u² + η² after a run from this surface, in a channel of 100 km cells."""
    length = 1e5 * eta.shape[0]
    grid = RectilinearGrid(
        arch, eta.shape, x=(0, length), y=(0, length), topology=("bounded", "periodic")
    )
    model = ShallowWaterModel(
        grid,
        depth=100.0,
        coriolis=BetaPlane(),
        wind_stress=WindStress(0.1),
        drag=QuadraticDrag(),
        viscosity=Viscosity(1e4),
    )
    model.set(eta=eta)
    Simulation(model, dt=300, stop_time=3600, snapshots=3).run()
    return (model.u**2).mean() + (model.eta**2).mean()


def _compare(trials: dict[str, Callable[[], Any]], ranks: Ranks) -> list[str]:
    """Check the first trial by a central difference and the rest against it. Return the failed."""
    size = max(16, 3 * ranks.count)  # A tile needs three cells.
    eta = np.random.default_rng(0).normal(0, 0.5, (size, size))
    reference: NDArray[Any] | None = None
    failed = []
    for name, make in trials.items():
        started, error, tolerance = time.perf_counter(), math.inf, _ROUNDING_TOLERANCE
        try:
            J, gradient = ad.value_and_grad(_objective)(eta, arch := make())
            if reference is None:
                up, down = (float(_objective(eta * (1 + h), arch)) for h in (_STEP, -_STEP))
                error = abs((up - down) / (2 * _STEP) / np.vdot(gradient, eta) - 1)
                reference, peer, tolerance = gradient, name, _DIFFERENCE_TOLERANCE
                against = "a central difference"
            else:
                error = np.abs(gradient - reference).max() / np.abs(reference).max()
                against = f"the {peer}'s"
        except Exception:
            if ranks.count > 1:
                raise  # The other ranks could not carry on either.
            _show(name, f"FAILED\n{traceback.format_exc()}")
        else:
            verdict, seconds = (
                "ok" if error <= tolerance else "FAILED",
                time.perf_counter() - started,
            )
            found = f"J = {float(J):.12g}, and its gradient is {error:.1e} from {against}"
            _show(name, f"{verdict}: {found} ({seconds:.1f} s)")
        failed += [name] * ranks.any(not error <= tolerance)
    return failed
