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
    "compiled": int(os.environ.get("FUZZ_COMPILED", "12")),
    "small tiles": int(os.environ.get("FUZZ_SMALL_TILES", "20")),
    "cuda": int(os.environ.get("FUZZ_CUDA", "12")),
}
SEED = int(os.environ.get("FUZZ_SEED", "0"))
# JAX then gives the Hessian-vector products, which is slow. Otherwise a complex step does.
WITH_JAX = bool(os.environ.get("FUZZ_WITH_JAX"))
IMPORTS = "import math\nfrom undertow.kernels import atomic_add, index, kernel\n"


def in_python(program, numbers, shape, place, weights, **options):
    """The objective of any kind of `numbers`: the cells of the arrays, and then the scalar."""
    cells, sums = np.empty(len(numbers) - 1, object), Cells(np.full(3, 0.0, object), 0)
    for n in range(cells.size):
        cells[n] = numbers[n]
    cells = cells.reshape(shape)
    for _ in range(program.steps):
        for slots, n, ranges in program.launches:
            args = [*(Cells(cells[m], HALO) for m in slots), sums, place.tolist(), numbers[-1], n]
            run_in_python(program.source, "k", ranges, args, **options)
    interior = cells[(slice(None), *[slice(HALO, -HALO)] * (len(shape) - 1))]
    terms = [*(interior * weights).ravel(), *(sums.cells * [1, 2, 3])]
    return sum(terms[1:], terms[0])


def oracle(program, starts, s, place, weights):
    values = [*starts.ravel().tolist(), s]
    duals = [*map(Dual, values, np.eye(len(values)))]
    total = lift(in_python(program, duals, starts.shape, place, weights))
    return total.value, total.slope


def hvps_by_jax(program, starts, direction, place, weights):
    """Those of the objective, and of the square of its residual at a perfect fit."""
    import jax

    jax.config.update("jax_enable_x64", True)

    def f(x):
        return in_python(program, x, starts.shape, place, weights, math=jax.numpy)

    # Lists of numbers, because JAX would compile a slice for each cell of an array.
    at, along = [*np.append(starts, 0.6)], [*np.append(direction, 0.5)]
    (_, gradient), (slope, product) = jax.jvp(jax.value_and_grad(f), (at,), (along,))
    return [np.array(product), 2 * float(slope) * np.array(gradient)]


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

    if program.seed % 4 == 0 or WITH_JAX:
        direction = random.normal(size=starts.shape) * (random.random(starts.shape) < 0.7)
        _, slope = ad.jvp(objective, (with_halos(starts), 0.6), (with_halos(direction), 0.5))
        assert float(slope) == pytest.approx(
            expected @ np.append(direction, 0.5), abs=1e-10 * scale
        )
        if WITH_JAX:
            products = hvps_by_jax(program, starts, direction, place, weights)
        else:
            stepped = oracle(program, starts + 1e-40j * direction, 0.6 + 0.5e-40j, place, weights)
            products = [np.imag(stepped[1]) * 1e40, 2 * float(slope) * expected]
        functions = (lambda x: objective(*x)), lambda x: (objective(*x) - value) ** 2
        for f, product in zip(functions, products, strict=True):
            darrays, ds = ad.hvp(f, (with_halos(starts), 0.6), (with_halos(direction), 0.5))
            found = np.append([d.to_numpy(halo=True) for d in darrays], ds)
            np.testing.assert_allclose(
                found, product, rtol=0, atol=1e-10 * (1 + abs(product).max())
            )
