"""`deferred` makes an array that xarray reads only when its values are used, and only in part."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from undertow.model.core.types import Floats

from .layout import Layout


class _DeferredArray(BackendArray):
    def __init__(self, layout: Layout, read: Callable[[Layout], Floats]) -> None:
        self.shape, self.dtype = layout.shape, np.dtype(float)
        self._layout, self._read = layout, read

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read_part)

    def _read_part(self, key: tuple[Any, ...]) -> Floats:
        indices = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        shape = [index.size for index in indices if index.ndim]
        if 0 in shape:
            return np.empty(shape)
        chosen = dict(zip(self._layout.dims, map(np.atleast_1d, indices), strict=True))
        return self._read(self._layout.isel(chosen)).reshape(shape)


def deferred(layout: Layout, read: Callable[[Layout], Floats]) -> Any:
    """Return the data for a `DataArray`, which calls `read` on the layout of each part in use."""
    return indexing.LazilyIndexedArray(_DeferredArray(layout, read))
