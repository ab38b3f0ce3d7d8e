"""The benchmark problems compute what they claim to. Nothing here is timed."""

import importlib.util
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from architectures import assert_close


@pytest.fixture(scope="module")
def benchmarks():
    """Imported by path: the repository root on `sys.path` would expose a bare `kernels`."""
    path = Path(__file__).parents[1] / "benchmarks" / "__init__.py"
    spec = importlib.util.spec_from_file_location("benchmarks", path)
    sys.modules["benchmarks"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module("benchmarks.__main__")
    yield package
    for name in [name for name in sys.modules if name.partition(".")[0] == "benchmarks"]:
        del sys.modules[name]


def shallow_water(steps, u, v, h):
    dt, rdx, g, f, nu = 20, 1e-4, 9.81, 1e-4, 500
    shifts = (1, 1), (-1, 1), (1, 0), (-1, 0)
    W, E, S, N = (partial(np.roll, shift=shift, axis=axis) for shift, axis in shifts)
    for _ in range(steps):
        U, V = u * (h + W(h)) / 2, v * (h + S(h)) / 2
        q = (f + (v - W(v) - u + S(u)) * rdx) / ((h + W(h) + S(h + W(h))) / 4)
        qU, qV = q * (U + S(U)) / 2, q * (V + W(V)) / 2
        B = g * h + (u**2 + E(u**2) + v**2 + N(v**2)) / 4
        du, dv = (nu * rdx**2 * (W(c) + E(c) + S(c) + N(c) - 4 * c) for c in (u, v))
        u = u + dt * (du + (qV + N(qV)) / 2 - (B - W(B)) * rdx)
        v = v + dt * (dv - (qU + E(qU)) / 2 - (B - S(B)) * rdx)
        h = h - dt * (E(U) - U + N(V) - V) * rdx
    return (u**2).sum()


def weno5(cells):
    three = np.array([cells[n : n + 3] for n in range(3)])
    apply = partial(np.einsum, "sn,sn...->s...")
    values = apply([[2, -7, 11], [-1, 5, 2], [2, 5, -1]], three) / 6
    slopes = apply([[1, -4, 3], [1, 0, -1], [3, -4, 1]], three)
    beta = 13 / 12 * apply([[1, -2, 1]] * 3, three) ** 2 + slopes**2 / 4
    weights = np.reshape([1, 6, 3], (3, 1, 1, 1)) / (1e-6 + beta) ** 2
    return np.average(values, axis=0, weights=weights)


def advection(steps, c, *flow):
    for _ in range(steps):
        divergence = 0
        for axis, u in enumerate(flow):
            cells = [np.roll(c, 3 - n, axis) for n in range(6)]
            flux = u * np.where(u > 0, weno5(cells), weno5(cells[::-1]))
            divergence += np.roll(flux, -1, axis) - flux
        c = c - 0.05 * divergence
    return ((c - c.mean()) ** 2).mean()


def columns(steps, c, kappa):
    identity = np.eye(len(c))
    difference = np.diff(identity, axis=0)
    matrices = identity + 0.5 * np.einsum("fa,fji,fb->jiab", difference, kappa[1:], difference)
    c = np.moveaxis(c, 0, -1)[..., None]
    for _ in range(steps):
        c = np.linalg.solve(matrices, c)
    return (c**2).sum()


@pytest.mark.parametrize(
    ("reference", "shape"), [(shallow_water, (5, 6)), (advection, (4, 5, 6)), (columns, (5, 3, 4))]
)
def test_the_value_matches_numpy(benchmarks, reference, shape):
    case = benchmarks.problems.case.Case(reference.__name__, shape, steps=3)
    assert case.undertow().forward() == pytest.approx(reference(3, *case.fields()), rel=1e-12)


def test_batched_steps_give_the_same_bits(benchmarks):
    case = benchmarks.problems.case.Case("shallow_water", (5, 6), steps=153)
    plain, batched = (case.undertow(steps_a_program=n).gradient() for n in (0, 50))
    assert plain[0] == batched[0]
    np.testing.assert_array_equal(plain[1], batched[1])


def test_a_gradient_matches_a_complex_step(benchmarks):
    case = benchmarks.problems.case.Case("columns", (5, 3, 4), steps=3)
    direction = np.random.default_rng(1).standard_normal((2, *case.shape))
    _, gradient = case.undertow().gradient()
    slope = columns(3, *(case.fields() + 1e-30j * direction)).imag / 1e-30
    assert np.vdot([g.to_numpy() for g in gradient], direction) == pytest.approx(slope, rel=1e-11)


@pytest.mark.parametrize("wrong", [1 + 1e-8, np.nan])
def test_a_peer_that_disagrees_is_refused(benchmarks, wrong):
    ours = 1.0, [np.ones(2)]
    benchmarks.peers.check("peer", ours, ours)
    with pytest.raises(RuntimeError, match="peer differs"):
        benchmarks.peers.check("peer", ours, (1.0, [np.array([1, wrong])]))


@pytest.mark.parametrize(
    ("problem", "shape"),
    [("shallow_water", (5, 6)), ("advection", (4, 5, 6)), ("columns", (5, 3, 4))],
)
def test_the_problems_on_cuda_match_the_cpu(benchmarks, cuda, problem, shape):
    case = benchmarks.problems.case.Case(problem, shape, steps=3)
    assert_close(case.undertow(cuda).gradient(), case.undertow().gradient())


def test_the_report_gives_measurements_and_ratios(benchmarks, tmp_path):
    report = benchmarks.harness.report
    rows = [
        report.speedup("faster", 2, 8, "JAX"),
        report.multiple("dearer", 6, 2, "forward", "ms"),
        report.absolute("compiling", 12, "s"),
    ]
    assert report.markdown(rows).splitlines()[:5] == [
        "| Measure | Ours | Peer | Ratio |",
        "|---|--:|---|--:|",
        "| faster | 2.00 ns | 8.00 ns, JAX | 4.00 |",
        "| dearer | 6.00 ms | 2.00 ms, forward | 3.00 |",
        "| compiling | 12.0 s |  |  |",
    ]
    importlib.import_module("benchmarks.harness.chart").draw(rows, tmp_path / "chart.png")
    assert (tmp_path / "chart.png").exists()
