"""Measure how the time to read a table of observations grows with its length."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from undertow.model import read_observations

from .harness.report import Row, multiple
from .harness.timing import best_times

FEW, MANY = 100_000, 1_000_000


def write_table(folder: Path, rows: int) -> Path:
    """Write a CSV file of flagged temperatures, each with its own place and date."""
    import pandas as pd

    uniform = partial(np.random.default_rng(0).uniform, size=rows)
    table = {
        "time": pd.date_range("2020-01-01", periods=rows, freq="17s"),
        "lon": uniform(-180, 180),
        "lat": uniform(-80, 80),
        "depth": uniform(0, 2000),
        "temp": uniform(0, 30),
        "temp_qc": 1,
    }
    pd.DataFrame(table).to_csv(path := folder / f"{rows}.csv", index=False, float_format="%.4f")
    return path


def tables() -> Iterator[Row]:
    """Time `read_observations` on a long table, and on one of a tenth the length."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {rows: write_table(Path(folder), rows) for rows in (FEW, MANY)}
        calls = {n: partial(read_observations, path, "temperature") for n, path in paths.items()}
        few, many = best_times(calls, rounds=2).values()
    yield multiple(f"Reading a table of {MANY:,} observations", many, few, f"{FEW:,} rows", "s")
