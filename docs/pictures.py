"""Draw every picture in `docs/images`, for `make pictures`.

The argument is a folder in which the experiments' results are kept. Delete it to run them again.
"""

import contextlib
import re
import sys
from pathlib import Path

import cartopy.crs as ccrs
import matplotlib.figure
import xarray as xr

from undertow.experiments import plots, singular_vectors
from undertow.experiments.cli import main
from undertow.experiments.gallery import baroclinic_wave
from undertow.experiments.plots.reports import pictures

DOCS = Path(__file__).resolve().parent
DPI = 170
FILES = {"sensitivity": "gradients.nc", "check": "check.nc", "tune": "tuning.nc"}
# Each image that is one of the standard figures, with the figure's name and its command.
STANDARD = {
    "double-gyre-lags": ("adjoint_eta", "sensitivity double-gyre"),
    "double-gyre-check": ("check", "check double-gyre --set days=2"),
    "gyre-twin-tuning": ("tuning", "tune gyre-twin"),
    "heat-flux-change": ("heat_flux_change", "tune heat-flux"),
    "levitus-error-reduction": (
        "heat_flux_error_reduction",
        "tune levitus-fit --iterations 4 --uncertainty --samples 4",
    ),
    "orography": ("dJ_dorography", "sensitivity orography --no-check"),
}


def result_of(command):
    """Return the result of an `undertow` command, which is run unless its file exists."""
    verb, name, *_ = words = command.split()
    if not (file := Path(name, FILES[verb])).exists() and main([*words, "--out", name]):
        sys.exit(f"`undertow {command}` has failed")
    return xr.load_dataset(file)


def drake_passage():
    """Draw the README's picture."""
    result = result_of("sensitivity drake-passage --no-check")
    wind = result.dJ_dtaux_per_area
    figure = matplotlib.figure.Figure(figsize=(8.4, 3.7), layout="constrained")
    cells = figure.add_gridspec(1, 2, width_ratios=(2, 1))
    world = figure.add_subplot(cells[0], projection=ccrs.Robinson(-90))
    pole = figure.add_subplot(cells[1], projection=ccrs.SouthPolarStereo(-70))
    scale = {"norm": matplotlib.colors.AsinhNorm(2, -40, 40), "title": ""}
    bar = {"ax": [world, pole], "shrink": 0.5}
    plots.map_of(wind, result, ax=pole, add_colorbar=False, **scale)
    plots.map_of(wind, result, ax=world, cbar_kwargs=bar, **scale)
    figure.suptitle("Sensitivity of the Drake Passage transport to 10 days of eastward wind stress")
    return figure


def journal_figure():
    """Run the tutorial's own code."""
    result_of("sensitivity overturning")
    page = (DOCS / "tutorials" / "journal-figure.md").read_text("utf-8")
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], variables := {})
    return variables["figure"]


def singular_vector():
    """Draw the steady jet's fastest-growing perturbation along 47N."""
    if not (file := Path("singular-vector.nc")).exists():
        jet = baroclinic_wave.experiment(days=2, truncation=21, levels=12, bump=0)
        singular_vectors(jet, y=(0, 90)).to_netcdf(file)
    result = xr.load_dataset(file).isel(mode=0, drop=True).sel(lat=47, method="nearest")
    figure = matplotlib.figure.Figure(figsize=(8.4, 2.6), layout="constrained")
    titles = {"initial_v": "Northward wind at 47N, at the start", "final_v": "After two days"}
    for ax, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        plots.section(result[name].sel(lon=slice(0, 120)), ax=ax, title=title)
    return figure


def draw_all():
    """Replace each image."""
    for image, (name, command) in STANDARD.items():
        figure = pictures(result_of(command))[f"{name}.png"].figure()
        figure.savefig(DOCS / "images" / f"{image}.png", dpi=DPI)
    for draw in (drake_passage, journal_figure, singular_vector):
        image = draw.__name__.replace("_", "-")
        with matplotlib.rc_context({"font.size": 8}):
            draw().savefig(DOCS / "images" / f"{image}.png", dpi=DPI)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        draw_all()
