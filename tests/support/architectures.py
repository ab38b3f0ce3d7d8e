import numpy as np
import pytest

# For a test that takes the `arch` fixture through its file, and is about the CPU's machinery.
cpu_only = pytest.mark.parametrize("arch", ["cpu"], indirect=True)


def assert_close(found, expected, tolerance=1e-12):
    """Leaf by leaf, relative to the largest value of each."""
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.dtype == expected.dtype
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * largest)
