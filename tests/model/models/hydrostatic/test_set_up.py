"""Levels, partial cells, setting fields, and what a model refuses."""

import numpy as np
import pytest
import xarray as xr
from stratified import SHAPE, busy_sphere, plane, sphere

from undertow.kernels import CPU
from undertow.model import (
    U_FACE,
    W_FACE,
    Field,
    HydrostaticModel,
    RectilinearGrid,
    ShallowWaterModel,
    SphericalCoriolis,
    Sponge,
    TimeSeries,
    VerticalMixing,
)


def test_partial_cells():
    depth = [[0, 0.9, 1.1, 10, 11.5, 25, 99]]
    grid = RectilinearGrid(CPU(), (2, 1, 7), x=(0, 7), y=(0, 1), z=[-30, -10, 0], depth=depth)
    h = grid.thicknesses()[:, 0]
    assert h.tolist() == [[0, 0, 2, 10, 10, 10, 10], [0, 0, 0, 0, 0, 15, 20]]
    assert grid.thicknesses(U_FACE)[1, 0].tolist() == [0, 0, 0, 0, 0, 0, 15]
    assert [grid.nodes()[0].tolist(), grid.nodes(W_FACE)[0].tolist()] == [[-5, -20], [0, -10]]
    assert grid.surface.is_wet()[0].tolist() == [False] * 2 + [True] * 5


@pytest.mark.parametrize("location", [U_FACE, W_FACE])
def test_round_trip_through_xarray(location):
    grid = sphere(CPU())
    field = Field(grid, location, lambda lon, lat, z: lon + 100 * lat + z / 1e4)
    data = field.to_xarray()
    z, lat, lon = (data[name] for name in data.dims)
    np.testing.assert_allclose(data, (z / 1e4 + 100 * lat + lon).where(grid.is_wet(location)))
    back = Field.from_xarray(data.T[:, ::-1, ::-1], grid)
    assert back.location == field.location
    np.testing.assert_array_equal(back.to_numpy(halo=True), field.to_numpy(halo=True))


def test_a_profile_is_interpolated_in_depth():
    profile = xr.DataArray([10.0, 0.0], {"depth": [50, 300]})
    column = Field(plane(CPU(), depth=None), values=profile).to_numpy()[:, 0, 0]
    assert column == pytest.approx([10, 8, 1, 0])
    with pytest.raises(ValueError, match="height or depth in metres"):
        Field(plane(CPU()), values=profile.rename(depth="month"))


def test_a_time_series():
    series = TimeSeries([10, 20, 40], "abc")
    assert [series.around(t) for t in (0, 15, 99)] == [
        ("a", "b", 0),
        ("a", "b", 0.5),
        ("b", "c", 1),
    ]
    assert TimeSeries([10, 20, 40], "abc", period=50).around(105) == ("c", "a", 0.75)
    for args in (([1, 1], "ab"), ([1], "a"), ([1, 2], "abc"), ([0, 5], "ab", 5)):
        with pytest.raises(ValueError):
            TimeSeries(*args)


def test_the_table_of_parameters():
    model = busy_sphere(CPU())
    table = model.parameters()
    assert table["T_surface_target"].units == "degC" and table["diffusivity"].value.shape == SHAPE
    assert "heat_flux" in repr(model) and "3 fields" in repr(model)
    changed = model.with_parameters(S_sponge_rate=0.0, decay_rate=2.0, dye=3.0).parameters()
    assert not changed["S_sponge_rate"].value.any() and changed["decay_rate"].value == 2
    assert changed["dye"].value.max() == 3 and table["S_sponge_rate"].value.any()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"tracers": ["T", "w"]}, "cannot be called 'w'"),
        ({"tracers": ["gravity"]}, "two parameters .* `gravity`"),
        ({"tracers": {"T": np.ones(4)}}, r"a profile has the shape \(nz, 1, 1\)"),
        ({"tracers": {"T": np.nan}}, "NaN or infinite at"),
        ({"tracers": "S", "heat_flux": 1.0}, "needs a tracer called 'T'"),
        ({"forcing": {"dye": Sponge(0, 0)}}, "no `dye` to force"),
        ({"forcing": {"T": 1.0}}, "must be SurfaceFlux"),
        ({"vertical_mixing": VerticalMixing(diffusivity=-1)}, "must not be negative"),
        ({"advection": "weno"}, r"must be Centered\(...\) or"),
        ({"coriolis": SphericalCoriolis()}, "needs a LatitudeLongitudeGrid"),
        ({"u": TimeSeries([0, 1], [0, 1])}, "cannot vary in time"),
    ],
)
def test_bad_models(parts, message):
    with pytest.raises((ValueError, TypeError), match=message):
        HydrostaticModel(plane(CPU()), **parts)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"z": (0, 100)},
        {"z": [0, -1, -1, -2]},
        {"z": (-9, 0), "depth": -5},
        {"z": (-9, 0), "thinnest": 0},
    ],
)
def test_bad_levels(options):
    with pytest.raises(ValueError):
        RectilinearGrid(CPU(), (3, 2, 2), x=(0, 1), y=(0, 1), **options)


def test_each_model_needs_its_kind_of_grid():
    with pytest.raises(ValueError, match="with levels"):
        HydrostaticModel(plane(CPU()).surface)
    with pytest.raises(ValueError, match="without levels"):
        ShallowWaterModel(plane(CPU()), depth=1)


def test_labelled_depth_and_land():
    nodes = {"y": [1.5, 0.5], "x": np.arange(8) / 4 + 0.125}
    depth = xr.DataArray(np.where(np.arange(8) < 3, np.nan, np.full((2, 8), 100)), nodes)
    land = xr.DataArray(np.arange(16).reshape(2, 8) < 4, nodes)
    grid = RectilinearGrid(
        CPU(), (1, 2, 2), x=(0, 2), y=(0, 2), z=(-100, 0), depth=depth, land=land
    )
    assert grid.thicknesses().tolist() == [[[25, 100], [0, 100]]]


def test_integers_become_floats_so_that_they_have_gradients():
    model = HydrostaticModel(
        plane(CPU()), density=1025, vertical_mixing=VerticalMixing(viscosity=1)
    )
    assert type(model.density) is type(model.vertical_mixing.viscosity) is float
