import sys

import pytest

from undertow import ad


@pytest.mark.parametrize("name", ["to_jax", "from_jax", "to_torch", "from_torch"])
def test_a_missing_library_is_named_with_its_extra(monkeypatch, name):
    library = name.partition("_")[2]
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"`{library}` extra"):
        getattr(ad, name)(abs)
