"""Tables for the terminal, Markdown and LaTeX. Each format escapes the cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table

# An underscore inside a word, and a < before a digit, are not Markdown syntax.
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|&~$#]|<(?!\d)|^[>+-]\s|(?<![^\W_])_|_(?![^\W_])")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
        "[": "{[}", "*": "{*}",  # at a row's start, these would be options of the line break
    }
)  # fmt: skip
LATEX_PREAMBLE = (
    r"% Needs \usepackage{booktabs}. Chinese labels need XeLaTeX and \usepackage{xeCJK}."
)
UNLIMITED_WIDTH = 1000  # rich would truncate numbers to fit a narrow terminal


@dataclass(frozen=True)
class TextTable:
    """Formatted cells. The first `label_column_count` columns align left, and the others right."""

    title: str
    header: list[str]
    rows: list[list[str]]
    label_column_count: int = 1


def print_tables(tables: Sequence[TextTable], notes: Sequence[str]) -> None:
    """Print `tables` and then `notes` to standard output, so that a redirect saves both."""
    console = Console(markup=False, emoji=False, highlight=False, width=UNLIMITED_WIDTH)
    for table in tables:
        rich_table = Table(
            title=table.title, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0)
        )
        for index, heading in enumerate(table.header):
            rich_table.add_column(
                heading, justify="left" if index < table.label_column_count else "right"
            )
        for row in table.rows:
            rich_table.add_row(*row)
        console.print(rich_table)
        print()
    print(*notes, sep="\n")


def format_markdown(tables: Sequence[TextTable], notes: Sequence[str]) -> str:
    """Format `notes` as paragraphs, followed by `tables` as GitHub-flavored Markdown."""
    blocks = [_escape_markdown(note) for note in notes]
    for table in tables:
        rule = [
            "---" if index < table.label_column_count else "--:"
            for index in range(len(table.header))
        ]
        header, *rows = (
            [_escape_markdown(cell) for cell in row] for row in [table.header, *table.rows]
        )
        lines = (f"| {' | '.join(row)} |" for row in [header, rule, *rows])
        blocks += [f"### {_escape_markdown(table.title)}", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def format_latex(tables: Sequence[TextTable], notes: Sequence[str]) -> str:
    """Format `notes` as paragraphs, followed by `tables` as booktabs floats."""
    blocks = [LATEX_PREAMBLE, *map(_escape_latex, notes)]
    for table in tables:
        columns = "l" * table.label_column_count + "r" * (
            len(table.header) - table.label_column_count
        )
        header, *rows = (
            " & ".join(map(_escape_latex, row)) + r" \\" for row in [table.header, *table.rows]
        )
        opening = [
            r"\begin{table*}",
            r"\centering\scriptsize",
            rf"\caption{{{_escape_latex(table.title)}}}",
        ]
        body = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        blocks.append(
            "\n".join([*opening, *body, r"\bottomrule", r"\end{tabular}", r"\end{table*}"])
        )
    return "\n\n".join(blocks) + "\n"


def _escape_markdown(text: str) -> str:
    return MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX_ESCAPES)
