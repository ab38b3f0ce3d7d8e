"""Staged stencils and columns in step, at sizes that use vectors, strips, blocks and threads."""

import re
from functools import partial

import numpy as np
import pytest

from undertow import ad
from undertow.ad.transforms.derivative import Derivative
from undertow.kernels import CPU, KernelParameters, index, kernel


def limited_flux(left, right, a):
    jump = right - left
    return a * jump / (1 + jump * jump) + (left * right) / (2 + left * left + right * right)


@kernel
def conserve(new, c, a):
    j, i = index()
    along = limited_flux(c[j, i], c[j, i + 1], a) - limited_flux(c[j, i - 1], c[j, i], a)
    across = limited_flux(c[j, i], c[j + 1, i], a) - limited_flux(c[j - 1, i], c[j, i], a)
    new[j, i] = c[j, i] + (along + across)


def conserve_in_numpy(c, a):
    along = np.diff(limited_flux(c[1:-1, :-1], c[1:-1, 1:], a), axis=1)
    across = np.diff(limited_flux(c[:-1, 1:-1], c[1:, 1:-1], a), axis=0)
    return c[1:-1, 1:-1] + (along + across)


@kernel
def sink(new, c, bottom, a):
    j, i = index()
    carried = 0.0
    for k in range(bottom[j, i], len(c)):
        above = c[k + 1, j, i] if k + 1 < len(c) else 0.0
        carried = (c[k, j, i] + a * carried) / (2 + above * above)
        new[k, j, i] = carried


def sink_in_numpy(c, bottom, a):
    levels = [0 * c[0]]
    for k, above in enumerate([*c[1:], 0]):
        levels.append(np.where(k >= bottom, (c[k] + a * levels[-1]) / (2 + above * above), 0))
    return np.array(levels[1:])


def check(arch, in_kernel, in_numpy, c):
    """The same bits as NumPy, a gradient that matches a complex step, and both for any threads."""
    random = np.random.default_rng(1)
    expected = in_numpy(c, 0.3)
    weights, direction = random.normal(size=expected.shape), random.normal(size=c.shape)
    results = []
    for each in (CPU(1), CPU(2)) if isinstance(arch, CPU) else (arch,):
        out, pullback = ad.vjp(partial(in_kernel, each), c, 0.3)
        np.testing.assert_array_equal(out, expected)
        results.append(pullback(weights))
    (dc, da), (dc_again, da_again) = results[0], results[-1]
    assert (dc == dc_again).all() and da == da_again
    slope = (in_numpy(c + 1e-30j * direction, 0.3 + 1e-30j).imag * weights).sum() / 1e-30
    assert (dc * direction).sum() + da == pytest.approx(slope, rel=1e-11)


def run(k, arch, static, work, *args):
    k(arch, None, work)(*args) if static else k(arch)(*args, ndrange=work)


@pytest.mark.parametrize(
    ("static", "shape"), [(True, (131, 67)), (False, (70, 1100)), (False, (1, 1))]
)
def test_a_staged_stencil(arch, static, shape):
    def in_kernel(arch, c, a):
        new = arch.zeros(c.shape)
        run(conserve, arch, static, KernelParameters(shape, (1, 1)), new, c, a)
        return new[1:-1, 1:-1]

    check(
        arch, in_kernel, conserve_in_numpy, np.random.default_rng(0).normal(size=np.add(shape, 2))
    )


@pytest.mark.parametrize("static", [True, False])
def test_columns_of_different_depths(arch, static):
    random = np.random.default_rng(0)
    c, bottom = random.normal(size=(9, 20, 301)), random.integers(0, 11, (20, 301))
    bottom[3] = 9  # a whole row of land

    def in_kernel(arch, c, a):
        run(sink, arch, static, bottom.shape, new := arch.zeros(c.shape), c, bottom, a)
        return new

    check(arch, in_kernel, lambda c, a: sink_in_numpy(c, bottom, a), c)


def divisions(loop, *args, mode):
    """How many there are in the source, and how many work on vectors in LLVM."""
    source, plan = ad.generated_source(loop, *args, mode=mode), loop.prepare(*args).plan
    if mode is ad.Reverse:
        plan = Derivative.of(plan, (True,) * len(plan.operands)).adjoint
    return source.count(" / "), len(re.findall(r"fdiv <\d+ x double>", plan.executable.llvm))


@pytest.mark.parametrize("mode", [None, ad.Reverse])
def test_every_division_is_vectorised(mode):
    arch = CPU()
    c, new, bottom = arch.zeros((64, 64), halo=1), arch.zeros((64, 64)), np.zeros((64, 64), int)
    written, vectorised = divisions(conserve(arch, None, c.shape), new, c, 0.3, mode=mode)
    assert vectorised >= written > 0
    if mode is None:
        assert written == 4  # two for each flux, which is computed once and not once a side
    c, new = arch.zeros((9, 64, 64)), arch.zeros((9, 64, 64))
    written, vectorised = divisions(sink(arch, None, (64, 64)), new, c, bottom, 0.3, mode=mode)
    assert vectorised >= written > 0


@kernel
def down_and_up(new, c, work, a):
    j, i = index()
    work[0, j, i] = c[0, j, i]
    for k in range(1, len(c)):
        work[k, j, i] = c[k, j, i] / (2 + a * work[k - 1, j, i] * work[k - 1, j, i])
    above = 1.0
    for k in range(len(c) - 1, -1, -1):
        new[k, j, i] = above = above * work[k, j, i]


def down_and_up_in_numpy(c, a):
    work = [c[0]]
    for level in c[1:]:
        work.append(level / (2 + a * work[-1] * work[-1]))
    return np.cumprod(work[::-1], axis=0)[::-1]


def test_a_work_array_that_the_adjoint_recomputes(arch):
    def in_kernel(arch, c, a):
        new, work = arch.zeros(c.shape), arch.zeros(c.shape, halo=1)
        down_and_up(arch, None, c.shape[1:])(new, c, work, a)
        return new

    check(arch, in_kernel, down_and_up_in_numpy, np.random.default_rng(0).normal(size=(7, 40, 150)))
