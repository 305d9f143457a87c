from markdown_it import MarkdownIt

from parafuse.io.text_tables import TextTable, format_latex, format_markdown, print_tables

NAMES = ["a_b & 100%", r"\input{x}", "[red]*y*|_z_", "<b>高兴</b> $1 ~#^", "`q` &amp;"]
TABLE = TextTable("<i>title</i>", ["name", "p"], [[name, "<0.001"] for name in NAMES])


def test_markdown_renders_names_verbatim():
    tokens = MarkdownIt().enable("table").parse(format_markdown([TABLE], ["# a note", "- b"]))
    spans = [span for token in tokens for span in token.children or ()]
    assert {span.type for span in spans} == {"text"}
    cells = [cell for row in [TABLE.header, *TABLE.rows] for cell in row]
    assert [span.content for span in spans] == ["# a note", "- b", TABLE.title, *cells]


def test_latex_escapes_commands_in_names():
    lines = format_latex([TABLE], []).splitlines()
    assert [line.removesuffix(r" & \textless{}0.001 \\") for line in lines[9:12]] == [
        r"a\_b \& 100\%",
        r"\textbackslash{}input\{x\}",
        r"{[}red]{*}y{*}\textbar{}\_z\_",
    ]


def test_narrow_terminal_does_not_truncate_names(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    print_tables([TABLE], [])
    output = capsys.readouterr().out
    assert all(name in output for name in NAMES)
