"""The HTML report, rendered in Chromium."""

import json
import re
import shutil

import pytest
import yaml
from sklearn.metrics import balanced_accuracy_score

from parafuse.cli.main import main
from parafuse.evaluation.comparison import Comparison
from parafuse.evaluation.reports.writers import write_reports

from file_limits import limit_file_size
from helpers import edit_rows, read_rows, write_config, write_text

MARKUP = "<img src=x onerror=document.title='ran'>"
LABELS = {"anger": "生气", "happiness": "高兴", "sadness": MARKUP, "neutral": "=1+1"}
# The width of a glyph cannot be used, since the placeholder of a missing one has the same width.
RENDER_TEXT_SCRIPT = """text => {
    const context = document.createElement("canvas").getContext("2d");
    context.font = "30px " + getComputedStyle(document.querySelector(".confusion th")).fontFamily;
    context.fillText(text, 0, 40);
    return context.canvas.toDataURL();
}"""


@pytest.fixture(scope="module")
def output_directory(simulated, tmp_path_factory):
    directory = shutil.copytree(simulated.parent, tmp_path_factory.mktemp("report") / "<b>corpus")
    edit_rows(
        directory / "manifest.csv", lambda r: {"emotion": LABELS.get(r["emotion"], r["emotion"])}
    )
    write_config(directory / "small.yaml")
    systems = [
        {"config": "small.yaml", "reported": ["IS09 and FPPC", "entropy fusion"]},
        {"config": "small.yaml", "name": MARKUP, "seed_everything": 1},
    ]
    study = write_text(directory / "study.yaml", yaml.safe_dump({"systems": systems}))
    options = ["--corpus", directory / "manifest.csv", "--out", directory / "out", "--jobs", 1]
    main(["compare", str(study), *map(str, options)])
    return directory / "out"


@pytest.fixture(scope="module")
def page(output_directory, browser):
    page = browser.new_page()
    page.requested_urls = []
    page.on("request", lambda request: page.requested_urls.append(request.url))
    page.goto((output_directory / "report.html").as_uri())
    return page


def test_page_shows_scikit_learn_scores_beside_reported_scores(page, output_directory):
    rows = [
        row for row in read_rows(output_directory / "predictions.csv") if row["system"] == "small"
    ]
    uar = 100 * balanced_accuracy_score(
        *([row[key] for row in rows] for key in ("emotion", "predicted"))
    )
    assert page.locator("#summary td").all_inner_texts()[:2] == ["small", f"{uar:.1f}"]
    row = page.locator("tr:visible", has_text="entropy fusion")
    cells = row.locator("td").all_inner_texts()
    assert (cells[3], cells[7]) == (f"{uar:.1f}", "87.72")
    assert (
        "reported on NNIME"
        in page.locator("table:visible", has=row).locator("caption").inner_text()
    )


def test_interval_plot_puts_each_mark_at_its_score(page, output_directory):
    system = json.loads((output_directory / "results.json").read_text())["systems"]["small"]
    plot = page.locator("#interval-plot .reference svg")
    axis, dot = plot.bounding_box(), plot.locator("circle").bounding_box()
    center = (dot["x"] + dot["width"] / 2 - axis["x"]) / axis["width"]
    assert center == pytest.approx(system["scores"]["uar"], abs=0.005)


def test_each_system_has_its_plots(page):
    first = page.locator(".system").first
    assert sum(int(n or 0) for n in first.locator(".confusion td[style]").all_inner_texts()) == 48
    assert first.locator(".reliability circle").first.is_visible()
    assert first.locator(".bars th").all_inner_texts() == ["knn", "trees", "speech", "paralanguage"]


def test_labels_and_paths_stay_text_and_nothing_is_fetched(page, output_directory):
    assert {MARKUP, "生气"} < set(page.locator(".confusion th").all_inner_texts())
    assert "<b>corpus" in page.title()
    assert page.locator("img, b, script").count() == 0
    assert len(page.requested_urls) == 1
    assert "'=1+1" in {row["emotion"] for row in read_rows(output_directory / "predictions.csv")}


def test_chinese_labels_have_glyphs(page):
    assert page.evaluate(RENDER_TEXT_SCRIPT, "生") != page.evaluate(RENDER_TEXT_SCRIPT, "高")


def test_failed_write_keeps_the_earlier_reports(output_directory, tmp_path):
    directory = shutil.copytree(output_directory, tmp_path / "reports")
    contents = {path: path.read_bytes() for path in directory.iterdir()}
    results = json.loads(contents[directory / "results.json"]) | {"notes": ["<" * 20_000]}
    # The HTML report escapes each character of the note as four, so only some files fit.
    with limit_file_size(70_000), pytest.raises(OSError, match="File too large"):
        write_reports(Comparison(results, {}), directory)
    assert {path: path.read_bytes() for path in directory.iterdir()} == contents


def test_paper_without_events_is_reported_as_the_system_that_ran(manifest, tmp_path):
    edit_rows(manifest, lambda row: {"events": ""})
    main(["compare", "paper", "--corpus", str(manifest), "--out", str(tmp_path), "--jobs", "1"])
    system = json.loads((tmp_path / "results.json").read_text())["systems"]["paper"]
    assert system["reported_as"] == ["IS09", "XGBoost"]
    for name in ("tables.md", "tables.tex", "report.html"):
        words = " ".join(re.sub(r"<[^>]*>|[|&]", " ", (tmp_path / name).read_text()).split())
        assert "IS09 XGBoost paper" in words
        assert "entropy fusion not run" in words
        assert "IS09 XGBoost not run" not in words
