"""Bounds and races: refused before the launch where that can be proved, and otherwise during it."""

import numpy as np
import pytest

from undertow.kernels import KernelError, KernelParameters, index, kernel, launch


@kernel
def wide_stencil(out, c):
    i = index()
    out[i] = c[i - 1] + c[i + 2]


@pytest.mark.parametrize("static", [True, False])
def test_stencil_past_the_halo(arch, static):
    out, c = arch.zeros(8), arch.array(np.ones(8), halo=1)
    with pytest.raises(
        KernelError, match=r"`c` is indexed from -1 to 9.*needs a halo of 2"
    ) as caught:
        wide_stencil(arch, None, 8 if static else None)(out, c, ndrange=8)
    assert (caught.value.kernel, caught.value.file) == ("wide_stencil", __file__)
    assert "c[i + 2]" in str(caught.value) and not out.any()


def test_a_list_of_workspecs_is_checked_before_any_runs(arch):
    out = np.zeros(8)
    with pytest.raises(KernelError):
        launch(arch, None, [KernelParameters(range(1, 3)), (8,)], wide_stencil, out, np.ones(8))
    assert not out.any()


@kernel
def store_through(out, places, x):
    out[places[index()]] = x[index()]


@pytest.mark.parametrize(
    ("places", "message"),
    [
        ([0, 0, 1], "work item [01].*another work item"),
        ([0, -1, 2], "work item 1.*outside"),
        ([0, 1, 10**12], "outside"),
    ],
)
def test_indices_from_an_array_are_checked_and_the_launch_is_undone(arch, places, message):
    memory = np.zeros(5)
    with pytest.raises(KernelError, match=message):
        store_through(arch)(memory[1:4], np.array(places), np.ones(3), ndrange=3)
    assert not memory.any()


@kernel
def shift_left(a, b):
    a[index()] = b[index() + 1]


@kernel
def sum_into_one_cell(out, x):
    out[0] += x[index()]


def test_races(arch):
    a = np.arange(9.0)
    with pytest.raises(KernelError, match=r"reads a cell of `[ab]` that another writes"):
        launch(arch, None, (8,), shift_left, a, a)
    with pytest.raises(KernelError, match="another work item"):
        launch(arch, None, (4,), shift_left, a[2:], a)
    with pytest.raises(KernelError, match="atomic_add"):
        launch(arch, None, (8,), sum_into_one_cell, np.zeros(1), a)
    assert a.tolist() == list(range(9))


@kernel
def relax_one_colour(a, colour):
    i = index()
    if i % 2 == colour and 0 < i < len(a) - 1:
        a[i] = (a[i - 1] + a[i + 1]) / 2


def test_what_only_looks_like_a_race_runs(arch):
    a = np.arange(5.0) ** 2
    launch(arch, None, (5,), relax_one_colour, a, 1)
    assert a.tolist() == [0, 2, 4, 10, 16]
    launch(arch, None, (2,), shift_left, a[1::2], a[::2])
    assert a.tolist() == [0, 4, 4, 16, 16]


def test_read_only_and_self_overlapping_arrays_are_not_written(arch):
    with pytest.raises(KernelError, match="read-only"):
        launch(arch, None, (2,), shift_left, np.broadcast_to(0.0, 3), np.ones(3))
    one_cell = np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,))
    with pytest.raises(KernelError, match="another work item"):
        launch(arch, None, (2,), shift_left, one_cell, np.ones(3))
