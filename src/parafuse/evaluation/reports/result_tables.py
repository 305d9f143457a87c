"""The contents of `results.json` as text tables and notes, shared by all output formats."""

from collections import defaultdict
from typing import Any

from parafuse.evaluation.reported_scores import TABLE_TITLES, read_reported_rows
from parafuse.io.text_tables import TextTable

Results = dict[str, Any]
MISSING = "-"
# Each metric's column in reported.csv, in the order of METRIC_HEADINGS.
REPORTED_COLUMNS = {"uar": "recall", "accuracy": "accuracy", "precision": "precision", "f1": "f1"}
METRIC_HEADINGS = ["UAR", "accuracy", "precision", "F1"]


def build_summary_table(results: Results) -> TextTable:
    """Build the table of each system's scores and its UAR gain over the reference."""
    header = ["system", "UAR", "95% interval", *METRIC_HEADINGS[1:], "ECE"]
    header += ["UAR gain", "its interval", "p (Holm)"]
    rows = []
    for name, system in results["systems"].items():
        uar, *other_scores = _format_scores(system["scores"])
        error = system["calibration_error"]
        cells = [name, uar, _format_interval(system["intervals"]["uar"]), *other_scores]
        cells.append(MISSING if error is None else f"{error:.3f}")
        test = system["against_reference"]
        rows.append(cells + (_format_test(test, "p_holm") if test else ["reference", "", ""]))
    if len(rows) == 1:
        return TextTable("Scores (%)", header[:-3], [rows[0][:-3]])
    return TextTable(f"Scores (%), with gains over {results['reference']}", header, rows)


def build_channel_table(results: Results) -> TextTable:
    """Build the table of each fused system's channels, and of their oracle."""
    header = ["system", "channel", "samples", *METRIC_HEADINGS[:2], "mean weight"]
    header += ["fusion's UAR gain", "its interval", "p"]
    rows = []
    for name, system in results["systems"].items():
        for channel_name, channel in system["channels"].items():
            scores = _format_scores(channel["scores"])[:2]
            cells = [name, channel_name, str(channel["samples"]), *scores]
            cells.append(f"{channel['mean_weight']:.2f}")
            rows.append(cells + _format_test(channel["fusion_gain"], "p"))
        if oracle := system["perfect_chooser"]:
            scores = [format_percent(oracle["uar"]), format_percent(oracle["accuracy"])]
            rows.append([name, "oracle", "", *scores, "", "", "", ""])
    return TextTable("Channels of fused systems (%)", header, rows, label_column_count=2)


def build_recall_table(results: Results) -> TextTable:
    """Build the table of each system's recall for each emotion."""
    rows = []
    for name, system in results["systems"].items():
        emotions = system["by_emotion"].values()
        rows.append(
            [name, *(format_percent(e["recall"]) if e["samples"] else MISSING for e in emotions)]
        )
    return TextTable("Recall by emotion (%)", ["system", *results["labels"]], rows)


def build_paper_tables(results: Results) -> list[tuple[TextTable, bool]]:
    """Build Tables 5-8 with the scores of `results`, each with whether any of its rows was run."""
    runs_by_row = defaultdict(list)
    for name, system in results["systems"].items():
        run = [name, *_format_scores(system["scores"])]
        runs_by_row[tuple(system["reported_as"] or ())].append(run)
    header = ["features", "model", "our system", *METRIC_HEADINGS]
    header += [f"NNIME {heading}" for heading in METRIC_HEADINGS]
    not_run = ["not run", *[MISSING] * len(METRIC_HEADINGS)]
    tables = []
    for number, subject in TABLE_TITLES.items():
        rows, any_run = [], False
        for row in (row for row in read_reported_rows() if row["table"] == number):
            key = row["features"], row["model"]
            reported = [row[column] or MISSING for column in REPORTED_COLUMNS.values()]
            rows += [[*key, *run, *reported] for run in runs_by_row[key] or [not_run]]
            any_run |= bool(runs_by_row[key])
        title = f"Table {number}, {subject} (%): ours, beside the paper's as reported on NNIME"
        tables.append((TextTable(title, header, rows, label_column_count=3), any_run))
    return tables


def get_caveats(results: Results) -> list[str]:
    """Return the lines that accompany every table: the protocol, the warnings, then the notes."""
    corpus = results["data"]["corpus"]
    if test_corpus := results["design"]["test_corpus"]:
        corpus = f"{corpus}, then {test_corpus}"
    seed_count = results["design"]["seeds"]
    protocol = (
        f"Corpus: {corpus}. Protocol: {results['protocol']}; {results['test_samples']} test "
        f"samples by {results['test_speakers']} speakers; "
        f"{seed_count} seed{'s' * (seed_count > 1)}."
    )
    lines = [protocol, *results["warnings"], *results["notes"]]
    for name, system in results["systems"].items():
        lines += [f"{name}: {note}" for note in system["notes"]]
        if count := system["unanswered"]:
            lines.append(f"{name}: {count} samples have no prediction, and count as errors.")
    return lines + [f"{name} was not run. {reason}" for name, reason in results["skipped"].items()]


def format_percent(fraction: float) -> str:
    """Format `fraction` in percent, with one decimal and no sign."""
    return f"{100 * fraction:.1f}"


def _format_scores(scores: dict[str, float]) -> list[str]:
    return [format_percent(scores[metric]) for metric in REPORTED_COLUMNS]


def _format_interval(bounds: list[float] | None) -> str:
    return " to ".join(map(format_percent, bounds)) if bounds else MISSING


def _format_test(test: dict[str, Any], p_key: str) -> list[str]:
    """Format a paired `test` as three cells: the UAR difference, its interval and the p-value."""
    p = test.get(p_key)
    p_text = MISSING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
    return [f"{100 * test['uar_difference']:+.1f}", _format_interval(test["interval"]), p_text]
