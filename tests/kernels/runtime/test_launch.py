"""Workspecs, their options, and ranges."""

from types import SimpleNamespace

import numpy as np
import pytest

from undertow.kernels import (
    KernelError,
    KernelParameters,
    OffsetStaticSize,
    atomic_add,
    configure_kernel,
    index,
    kernel,
    launch,
    linear_index,
)
from undertow.kernels.backends import cache

GRID = SimpleNamespace(shape=(2, 3, 4), topology=("bounded", "bounded", "periodic"))
CELLS = np.array([[2, 3], [0, 1]])


@kernel
def visit(counts):
    counts[index()] += 1


@pytest.mark.parametrize(
    ("workspec", "options", "expected"),
    [
        ("xyz", {}, np.s_[:2, :3, :4]),
        ("xy", {}, np.s_[:3, :4]),
        ("xz", {}, np.s_[:2, :4]),
        ("yz", {}, np.s_[:2, :3]),
        ("xy", {"location": "fff"}, np.s_[:3, :4]),
        ("xyz", {"exclude_periphery": True}, np.s_[1:2, 1:3, :4]),
        (
            "xyz",
            {"exclude_periphery": True, "location": ("center", "face", "face")},
            np.s_[:2, 1:3, :4],
        ),
        ("xyz", {"reduced_dimensions": (0, "x")}, np.s_[:1, :3, :1]),
        ("xy", {"active_cells_map": CELLS}, ([2, 0], [3, 1])),
        ((2, 5), {}, np.s_[:2, :5]),
        (KernelParameters((2, 3), (1, 2)), {}, np.s_[1:3, 2:5]),
        ([KernelParameters(range(1)), KernelParameters(range(3, 5))], {}, ([0, 3, 4],)),
        ((3, 0, 2), {}, np.s_[:0, :0, :0]),
        ((1, 2, 3, 4), {}, np.s_[:1, :2, :3, :4]),
    ],
)
def test_cells_visited(arch, workspec, options, expected):
    counts, wanted = np.zeros((2, *[5] * len(expected)), int)
    launch(arch, GRID, workspec, visit, counts, **options)
    wanted[expected] = 1
    np.testing.assert_array_equal(counts, wanted)


@pytest.mark.parametrize(
    ("grid", "workspec", "options", "message"),
    [
        (None, "xy", {}, "needs a grid"),
        (GRID, "yx", {}, "unknown workspec"),
        (SimpleNamespace(shape=(3, 4), topology=()), "xyz", {}, "does not have the axes"),
        (GRID, "xy", {"exclude_perifery": True}, "unknown option"),
        (GRID, (3, 4), {"exclude_periphery": True}, "already says"),
        (GRID, KernelParameters(range(3), range(4)), {"reduced_dimensions": (0,)}, "already says"),
        (GRID, "xy", {"reduced_dimensions": "z"}, "leaves out"),
        (GRID, "xy", {"location": ("face",)}, "for each of the axes"),
        (
            GRID,
            "xy",
            {"active_cells_map": CELLS, "exclude_periphery": True},
            "outside the workspec",
        ),
        (GRID, "xyz", {"active_cells_map": CELLS}, "2 indices a cell"),
        (GRID, "xy", {"active_cells_map": CELLS[[0, 0]]}, "more than once"),
        (GRID, "xy", {"active_cells_map": CELLS * 1.0}, "integers"),
        (GRID, (-1, 2), {}, "none negative"),
        (GRID, [3, 4], {}, "whole workspecs"),
    ],
)
def test_contradictions_are_refused(arch, grid, workspec, options, message):
    with pytest.raises(KernelError, match=message):
        launch(arch, grid, workspec, visit, np.zeros((5, 5)), **options)


def test_negative_offsets_reach_the_halo(arch):
    counts = arch.zeros((2, 2), halo=(1, 2))
    loop, worksize = configure_kernel(arch, None, KernelParameters((2, 3), (-1, -2)), visit)
    loop(counts)
    assert worksize == OffsetStaticSize(range(-1, 1), range(-2, 1))
    assert counts.to_numpy(halo=True)[:2, :3].sum() == counts.to_numpy(halo=True).sum() == 6
    assert configure_kernel(arch, GRID, "xz", visit)[1] == (2, 4)


@kernel
def number_cells(out):
    out[index()] = linear_index()


def test_linear_index_counts_from_the_start_of_the_range(arch):
    number_cells(arch)(out := np.zeros((3, 4)), ndrange=KernelParameters(range(1, 3), range(1, 4)))
    assert out[1:, 1:].tolist() == [[0, 1, 2], [3, 4, 5]]


@kernel
def add_and_mark(total, marks, x):
    i = index()
    marks[i] = 1
    atomic_add(total, 0, x * i)


def test_partial_workgroups_and_new_sizes_or_numbers_compile_nothing(arch):
    add_and_mark(arch, 256)(np.zeros(1), np.zeros(9), 0.5, ndrange=9)
    before = cache.statistics.total()
    for n in (1, 255, 257):
        total, marks = np.zeros(1), np.full(n + 3, -7.0)
        add_and_mark(arch, 256)(total, marks, float(n), ndrange=n)
        assert total[0] == n * sum(range(n)) and marks.tolist() == [1] * n + [-7] * 3
    assert cache.statistics.total() == before


@pytest.mark.parametrize("axis", range(3))
def test_long_axis(arch, axis):
    counts = np.zeros([2_200_000 if a == axis else 1 for a in range(3)], np.int8)
    launch(arch, None, counts.shape, visit, counts)
    assert (counts == 1).all()


def test_a_range_is_given_exactly_once(arch):
    with pytest.raises(KernelError, match="needs `ndrange"):
        visit(arch)(np.zeros(4))
    with pytest.raises(KernelError, match="was fixed"):
        visit(arch, None, 4)(np.zeros(4), ndrange=3)
    with pytest.raises(KernelError, match="architecture first"):
        visit(np.zeros(4))
