"""The files that `compare` writes to its output directory."""

import json
from pathlib import Path

import jinja2
import yaml

from parafuse.channels.predictions import format_prediction_rows
from parafuse.evaluation.comparison import Comparison
from parafuse.evaluation.reports import result_tables
from parafuse.evaluation.reports.result_tables import Results
from parafuse.io.outputs import write_outputs
from parafuse.io.tables import format_csv
from parafuse.io.text_tables import TextTable, format_latex, format_markdown
from parafuse.runtime.logging import get_logger

logger = get_logger(__name__)


def write_reports(comparison: Comparison, output_directory: Path) -> None:
    """Write the predictions, results, tables and HTML report of `comparison`.

    Existing files with other contents move to `output_directory/earlier/N`.
    """
    results = comparison.results
    tables = [*build_headline_tables(results), result_tables.build_recall_table(results)]
    tables += [table for table, any_run in result_tables.build_paper_tables(results) if any_run]
    notes = result_tables.get_caveats(results)
    texts = {
        "predictions.csv": format_csv(
            format_prediction_rows(comparison.predictions, results["labels"])
        ),
        "results.json": json.dumps(results, indent=1, ensure_ascii=False, default=str) + "\n",
        "tables.md": format_markdown(tables, notes),
        "tables.tex": format_latex(tables, notes),
        "report.html": render_report(results),
    }
    if backup_directory := write_outputs(output_directory, texts):
        logger.info(f"The directory's earlier results are now in {backup_directory}")


def build_headline_tables(results: Results) -> list[TextTable]:
    """Build the tables for the terminal: the summary, and the channels of any fused system."""
    tables = result_tables.build_summary_table(results), result_tables.build_channel_table(results)
    return [table for table in tables if table.rows]


def render_report(results: Results) -> str:
    """Render `results` as one HTML page without scripts or external resources."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("parafuse.evaluation.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = result_tables.format_percent
    environment.filters["yaml"] = lambda value: yaml.safe_dump(
        value, sort_keys=False, allow_unicode=True
    )
    return environment.get_template("report.html").render(results=results, tables=result_tables)
