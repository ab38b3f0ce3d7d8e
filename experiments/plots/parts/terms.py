"""A `Term` reads the observations of one misfit, and the model's values, from a tuning result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from undertow.model.core.types import Floats

from .captions import capitalised
from .units import format_number

if TYPE_CHECKING:
    import xarray as xr

#: The colours of the model's values before and after tuning.
STAGES = {"before": "#D55E00", "after": "#0072B2"}
MAX_VECTOR_POINTS = 2000  # more markers than this are rasterised, to keep a PDF small


class Term:
    """One misfit term of a tuning result. `term` is its name or number, by default the first."""

    def __init__(self, history: xr.Dataset, term: int | str | None) -> None:
        if not (prefixes := history.attrs.get("fits", "").split()):
            raise ValueError("this result holds no observations; it needs a `Misfit` and `tune`")
        names = {int(prefix[4:]): history[f"{prefix}_observed"].term for prefix in prefixes}
        matches = [n for n, name in names.items() if term in (None, n, name)]
        if not matches or (term is not None and matches[1:]):
            raise ValueError(f"term must pick one of {names} by its number or name, not {term!r}")
        self.history, self._prefix = history, f"fit_{matches[0]}"
        self.observed = observed = self["observed"]
        cases = {history[f"{prefix}_observed"].attrs.get("case") for prefix in prefixes}
        self.name = capitalised(observed.term)
        if len(cases) > 1:
            self.name += f", {observed.attrs.get('case')}"
        if observed.attrs.get("held_out") and "held" not in self.name.lower():
            self.name += " (held out)"

    def __contains__(self, key: str) -> bool:
        return f"{self._prefix}_{key}" in self.history.variables

    def __getitem__(self, key: str) -> xr.DataArray:
        return self.history[f"{self._prefix}_{key}"]

    def count(self, *keys: str) -> int:
        """Return how many different values the observations have of these coordinates together."""
        columns = [self[key].to_numpy() for key in keys if key in self]
        if len(columns) == 1:
            return len(np.unique(columns[0]))
        return np.unique(columns, axis=1).shape[1] if columns else 0

    def chi_squared(self, stage: str) -> str:
        """Format the mean squared residual "before" or "after" tuning."""
        return f"χ²/N = {format_number(float((self[f'residual_{stage}'] ** 2).mean()), 3)}"


def group_means(groups: Any, values: Any, size: int) -> Floats:
    """Return the mean of the values in each numbered group, or NaN if it has none."""
    counts = np.bincount(groups, minlength=size)
    return np.asarray(np.bincount(groups, values, size) / np.where(counts, counts, np.nan))
