"""Downloads, against a server on loopback."""

import functools
import hashlib
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import planet
import pytest

from undertow.experiments import datasets
from undertow.model import read_wind_stress

CONTENTS = b"the sea floor"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder that the registry's one file is served from."""
    folder = tmp_path / "server"
    folder.mkdir()
    server = HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    entry = f"http://127.0.0.1:{server.server_port}", hashlib.sha256(CONTENTS).hexdigest()
    monkeypatch.setattr(datasets, "REGISTRY", {"floor.bin": entry})
    monkeypatch.setenv("UNDERTOW_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


def test_a_file_is_downloaded_once(served):
    (served / "floor.bin").write_bytes(CONTENTS)
    path = datasets.fetch("floor.bin")
    (served / "floor.bin").unlink()
    assert datasets.fetch("floor.bin") == path and path.read_bytes() == CONTENTS


@pytest.mark.parametrize(("contents", "message"), [(None, "HTTPError"), (b"other", "checksum")])
def test_a_bad_download_leaves_nothing(served, contents, message):
    if contents:
        (served / "floor.bin").write_bytes(contents)
    with pytest.raises(ValueError, match=f"cannot download.*{message}.*UNDERTOW_DATA"):
        datasets.fetch("floor.bin")
    assert not list((served.parent / "data").iterdir())


def test_the_users_own_file_is_not_replaced(served):
    (served.parent / "data").mkdir()
    (mine := served.parent / "data" / "floor.bin").write_bytes(b"mine")
    with pytest.raises(ValueError, match="does not match its checksum"):
        datasets.fetch("floor.bin")
    assert mine.read_bytes() == b"mine"


def test_the_files_are_read_with_their_coordinates(analytic_planet):
    depth = datasets.etopo_depth()
    lat, lon = np.meshgrid(*(depth[name] for name in depth.dims), indexing="ij")
    np.testing.assert_array_equal(depth, np.maximum(-planet.elevation(lon % 360, lat), 0))
    maps = planet.four_degree()
    for stress, corner in zip(datasets.trenberth_wind_stress(), [(0, -78), (2, -80)], strict=True):
        np.testing.assert_array_equal(stress, maps[f"trenberth_{stress.name}"].mean(axis=0))
        assert (stress.lon[0], stress.lat[0]) == corner


def test_the_registry_matches_the_real_files(earth, data):
    assert datasets.etopo_depth().shape == (180, 360)
    converted = read_wind_stress(data / "ocean-4deg" / "wind_stress_4deg.nc")
    for raw, expected in zip(datasets.trenberth_wind_stress(), converted, strict=True):
        np.testing.assert_allclose(raw, expected, atol=1e-15)
        for ours, theirs in zip(raw.dims, expected.dims, strict=True):
            np.testing.assert_array_equal(raw[ours], expected[theirs])
