"""The figures and the report of a real gradient agree with its numbers."""

import base64
import io
import json
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from figures import bar_label, faults, legend_of, mesh, title
from matplotlib.figure import Figure

from undertow.experiments import attribute, plots, sensitivity
from undertow.experiments.cli import main
from undertow.experiments.gallery import double_gyre
from undertow.experiments.plots.reports import pictures
from undertow.experiments.plots.reports.page import report

pytestmark = pytest.mark.filterwarnings("ignore:J is still drifting")


@pytest.fixture(scope="module")
def gyre():
    return double_gyre.experiment(days=2, resolution=2)


@pytest.fixture(scope="module")
def result(gyre):
    return sensitivity(gyre, bins=4, check=True, settings={"resolution": 2})


def test_densities_are_drawn_in_the_units_of_their_label(result):
    figure = plots.map_of(result.dJ_ddepth_per_area, result, vmax=1)
    assert bar_label(figure) == "Sv per m per 10⁶ km²"
    assert title(figure.axes[0]) == "Sensitivity of J to sea-floor depth"
    np.testing.assert_allclose(mesh(figure.axes[0])[2], 1e12 * result.dJ_ddepth_per_area)
    assert bar_label(plots.map_of(result.dJ_ddepth, result, vmax=1)) == "Sv per m per cell"
    own = result.dJ_ddepth_per_area.assign_attrs(label="mine")
    np.testing.assert_allclose(mesh(plots.map_of(own, result).axes[0])[2], own)


def test_panels_are_labelled_by_lag(result):
    wind = result.dJ_dtaux_by_time_density
    figure = plots.panels(wind, result, lag=(0.2, 1.7), vmax=50)
    recent, early, _ = figure.axes
    assert [title(recent), title(early)] == [
        f"Lag {lags} days".replace("-", "\N{EN DASH}") for lags in ("0-0.5", "1.5-2")
    ]
    assert bar_label(figure) == "Sv per N m⁻² per 10⁶ km² per day"
    faces = 1e12 * 86400 * wind[0].to_numpy()  # the first bin has the longest lag
    np.testing.assert_allclose(mesh(early)[2][:, 1:-1], (faces[:, 1:-1] + faces[:, 2:]) / 2)


def test_an_attribution_adds_up_and_its_legend_keeps_clear(result):
    parts = attribute(result, taux=lambda lon, lat: 1e-3 * lat, tauy=0.01)
    ax = Figure(figsize=(4, 3)).subplots()
    plots.attribution(parts, result, ax=ax)
    bars = ax.containers[0]
    np.testing.assert_allclose([bar.get_center()[0] for bar in bars], [0.25, 0.75, 1.25, 1.75])
    np.testing.assert_allclose(bars.datavalues, parts.dJ_taux_by_time[::-1])
    assert legend_of(ax.figure) == ["eastward wind stress", "northward wind stress", "total"]
    legend = ax.get_legend().get_window_extent()
    assert not any(legend.overlaps(bar.get_window_extent()) for bar in ax.patches)
    total = plots.attribution(parts, result, cumulative=True).axes[0].lines[2]
    assert total.get_xydata()[-1] == pytest.approx([2, float(parts.dJ)])


def test_scalar_gradients_are_for_a_rise_of_one_percent(result):
    ax = plots.scalar_gradients(result).axes[0]
    expected = [2e-5 * result.dJ_ddrag, 50 * result.dJ_dviscosity]
    np.testing.assert_allclose(ax.containers[0].datavalues, expected)
    assert ax.get_yticklabels()[0].get_text() == "linear bottom drag"


def test_the_standard_figures_can_be_read_in_a_column(result):
    drawn = [picture for picture in pictures(result).values() if not picture.is_animation]
    assert {"dJ_dstress", "dJ_dtaux_lags", "dJ_dscalars"} < {picture.stem for picture in drawn}
    assert not [fault for picture in drawn for fault in faults(picture.figure())]


def test_overlapping_and_clipped_text_is_noticed():
    figure = Figure()
    for x, text in ((0.1, "first"), (0.12, "second"), (0.98, "third")):
        figure.text(x, 0.5, text)
    assert faults(figure) == ["'third' is cut off", "'first' overlaps 'second'"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f"{data} "


def test_a_report_keeps_users_text_as_text(result):
    text = '<script>1 < 2</script> & <a href="x">'
    labels = {"title": text, "warnings": json.dumps([text]), "settings": json.dumps({text: 1})}
    odd = result.assign_attrs(labels, credit=text)
    odd["dJ_ddrag"] = odd.dJ_ddrag.assign_attrs(check_relative_error=0.1)
    page = Page(report([("gradients.nc", odd, {})], "folder", {}))
    assert page.text.count(text) == 5 and not page.tags & {"script", "a"}
    assert "the gradient check fails for drag" in page.text and page.text.count("passed") == 4


def test_plot_writes_vector_figures_and_one_page(result, tmp_path):
    few = result.assign_attrs(controls="drag viscosity").isel(lag=[0, 1, 4])
    few.to_netcdf(tmp_path / "gradients.nc")
    assert main(["plot", str(tmp_path), "--format", "pdf"]) == 0
    files = [*tmp_path.glob("*.pdf")]
    assert len(files) == 4 and all(file.stat().st_size < 100_000 for file in files)
    assert all(b"/Type3" not in file.read_bytes() for file in files)
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert "How does J, the transport between the gyres, depend on linear bottom drag" in page.text
    assert f"J = {float(result.J):.4g} Sv" in page.text and "resolution 2" in page.text
    starts = sorted(base64.b64decode(source.partition(",")[2])[:4] for source in page.sources)
    assert starts == [b"GIF8"] + [b"\x89PNG"] * 4


def test_a_result_from_before_the_unit_factors_is_labelled_too(result):
    old = result.copy(deep=True)
    del old.dJ_dtaux_per_area.attrs["unit_factors"]
    assert bar_label(plots.map_of(old.dJ_dtaux_per_area, old, vmax=9)) == "Sv per N m⁻² per 10⁶ km²"


def test_a_notebook_shows_summaries_figures_and_progress(gyre, result, monkeypatch):
    from IPython.core.formatters import DisplayFormatter

    def shown(value):
        return DisplayFormatter().format(value)[0]

    model = gyre.simulation.model
    assert "transport between the gyres" in (text := shown(gyre)["text/plain"])
    assert "taux, tauy, depth, drag, viscosity" in text and "192 steps of 900 s" in text
    assert "2 degrees in lon" in (text := shown(model.grid)["text/plain"]) and "225 of 225" in text
    assert "linear bottom drag" in shown(model)["text/plain"]
    assert shown(plots.adjoint_norms(result))["image/png"].startswith(b"\x89PNG")
    cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", cell)
    sensitivity(gyre, progress=True)
    assert "\rreverse sweep:   0%" in cell.getvalue()
