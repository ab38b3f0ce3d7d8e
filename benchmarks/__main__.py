"""Time Undertow against its peers, and write a table and a chart."""

import os
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from . import (
    atmosphere,
    bandwidth,
    gallery,
    gpu,
    observations,
    ocean,
    overhead,
    parallel,
    peers,
    ranges,
    ranks,
    reading,
    snapshots,
    sphere,
)
from .harness import report

GROUPS = {
    "shallow-water": peers.shallow_water,
    "advection": peers.advection,
    "columns": peers.columns,
    "snapshots": snapshots.recomputation,
    "bandwidth": bandwidth.stencil,
    "threads": parallel.threads,
    "overhead": overhead.launches,
    "memory": snapshots.memory,
    "ensemble": parallel.ensemble,
    "ranges": ranges.static_and_dynamic,
    "observations": observations.misfit,
    "reading": reading.tables,
    "gallery": gallery.measure_all,
    "ocean": ocean.measure_all,
    "world": gallery.forward_year,
    "sphere": sphere.measure_all,
    "atmosphere": atmosphere.measure_all,
    "ranks": ranks.measure_all,
    "gpu": gpu.measure_all,
}


def main() -> None:
    """Run the groups that the command line names, and write the table and the chart."""
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default, all")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"), metavar="DIR")
    options = parser.parse_args()
    if unknown := [name for name in options.groups if name not in GROUPS]:
        parser.error(f"no group is called {unknown[0]!r}; choose from {', '.join(GROUPS)}")
    options.out.mkdir(parents=True, exist_ok=True)

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU with us
    rows = []
    print(report.HEADER)
    with TemporaryDirectory() as cache:
        os.environ["UNDERTOW_CACHE"] = cache  # so that compile times are those of a first run
        for name in dict.fromkeys(options.groups or GROUPS):
            for row in GROUPS[name]():
                print(row, flush=True)
                rows.append(row)
    means = list(peers.geometric_means(rows))
    print(*means, report.footer(), sep="\n")
    rows += means

    from .harness.chart import draw

    (options.out / "results.md").write_text(report.markdown(rows), encoding="utf-8")
    draw(rows, options.out / "performance.png")


if __name__ == "__main__":
    main()
