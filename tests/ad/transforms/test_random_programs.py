"""Random programs against plain Python and dual numbers. `make fuzz` runs many more of them."""

import hashlib
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from modules import import_file
from oracle import Cells, Dual, lift, run_in_python
from programs import ARRAYS, HALO, LEVELS, programs
from small_tiles import use_small_tiles

from undertow import ad, kernels
from undertow.kernels import CPU, KernelParameters, launch

COUNTS = {
    "compiled": int(os.environ.get("FUZZ_COMPILED", "20")),
    "small tiles": int(os.environ.get("FUZZ_SMALL_TILES", "40")),
    "cuda": int(os.environ.get("FUZZ_CUDA", "24")),
}
SEED = int(os.environ.get("FUZZ_SEED", "0"))
IMPORTS = "import math\nfrom undertow.kernels import atomic_add, index, kernel\n"


def oracle(program, starts, s, place, weights):
    size = starts.size + 1
    slopes = iter(np.eye(size))
    duals = np.array([Dual(x, next(slopes)) for x in starts.ravel().tolist()]).reshape(starts.shape)
    s, sums = Dual(s, next(slopes)), Cells(np.full(3, 0.0, object), 0)
    for _ in range(program.steps):
        for slots, n, ranges in program.launches:
            args = [*(Cells(duals[slot], HALO) for slot in slots), sums, place.tolist(), s, n]
            run_in_python(program.source, "k", ranges, args)
    interior = duals[(slice(None), *[slice(HALO, -HALO)] * (starts.ndim - 1))]
    total = lift((interior * weights).sum() + (sums.cells * [1, 2, 3]).sum())
    return total.value, total.slope


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("how", [how for how, count in COUNTS.items() if count])
def test_values_and_gradients_match_plain_python(how, half, tmp_path, monkeypatch, request):
    arch = request.getfixturevalue("cuda") if how == "cuda" else CPU()
    if how == "small tiles":
        use_small_tiles(monkeypatch)

    @seed(f"{SEED} {how} {half}")
    @settings(
        max_examples=COUNTS[how] // 2,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs())
    def check(program):
        compare(program, tmp_path, arch)

    check()


def compare(program, folder, arch):
    path = folder / f"program_{hashlib.sha256(program.source.encode()).hexdigest()[:16]}.py"
    path.write_text(IMPORTS + program.source)
    k, random = import_file(path).k, np.random.default_rng(program.seed)
    shape = (LEVELS,) * program.columns + program.shape
    starts = random.uniform(-1, 1, (ARRAYS, *(n + 2 * HALO for n in shape)))
    weights, place = random.normal(size=(ARRAYS, *shape)), random.integers(0, 3, 12)

    def step(arrays, sums, s):
        for slots, n, ranges in program.launches:
            args = [*(arrays[slot] for slot in slots), sums, place, s, n]
            cells = KernelParameters(*ranges)
            if program.static:
                launch(arch, None, cells, k, *args)
            else:
                k(arch)(*args, ndrange=cells)

    def objective(arrays, s):
        sums = arch.zeros(3)
        for _ in ad.steps(program.steps, program.snapshots):
            step(arrays, sums, s)
        weighted = sum((array * w).sum() for array, w in zip(arrays, weights, strict=True))
        return weighted + (sums * [1.0, 2.0, 3.0]).sum()

    def with_halos(values):
        return [arch.zeros(shape, halo=HALO).untracked_fill(part, halo=True) for part in values]

    value, (darrays, ds) = ad.value_and_grad(objective, (0, 1))(with_halos(starts), 0.6)
    gradient = np.append([d.to_numpy(halo=True) for d in darrays], ds)
    expected_value, expected = oracle(program, starts, 0.6, place, weights)
    scale = 1 + np.abs(expected).max()
    assert value == pytest.approx(expected_value, rel=1e-12, abs=1e-12)
    np.testing.assert_allclose(gradient, expected, rtol=0, atol=1e-11 * scale)

    # The first gradient records the step, and the second only replays it.
    step = kernels.program(step)
    for _ in range(2):
        again, (darrays, ds) = ad.value_and_grad(objective, (0, 1))(with_halos(starts), 0.6)
        replayed = np.append([d.to_numpy(halo=True) for d in darrays], [ds, again])
        # Only the CPU adds in a fixed order.
        slack = 0 if isinstance(arch, CPU) else 1e-12 * (scale + abs(value))
        np.testing.assert_allclose(replayed, [*gradient, value], rtol=0, atol=slack)

    if program.seed % 4 == 0:
        direction = random.normal(size=starts.shape)
        _, slope = ad.jvp(objective, (with_halos(starts), 0.6), (with_halos(direction), 0.5))
        assert float(slope) == pytest.approx(
            expected @ np.append(direction, 0.5), abs=1e-10 * scale
        )
