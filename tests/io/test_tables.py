import openpyxl
import pytest

from parafuse.errors import InputError
from parafuse.io.tables import Columns, Row, read_table, write_csv

from helpers import write_text, write_workbook

COLUMNS = Columns(("a", "b"))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("a,b\n03,NA\n", "utf-8"),
        ("\ufeffa;b\r\n03;NA\r\n;\r\n", "utf-8"),
        ("a\tb\n03\tNA\n", "utf-16"),
        ("a,b\r03,NA", "utf-8"),
        ('My corpus, 2024\n\n A , B \n03, "NA"\n', "utf-8"),
        ("sep=;\na;b;;\n03;NA;;\n", "utf-8"),
    ],
)
def test_separators_encodings_and_titles_give_the_same_rows(tmp_path, text, encoding):
    rows = read_table(write_text(tmp_path / "t.csv", text, encoding), COLUMNS, "utf-8")
    assert [(row["a"], row["b"]) for row in rows] == [("03", "NA")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a,c\n1,2\n", "row 1: no b column"),
        ("a,b,A\n1,2,3\n", "more than one column may be the a"),
        ("a,b\n\n0,2,0,5\n", "row 3: more cells"),
        ('a,b\n1,"open\n2,3\n', "row 2: the quotes"),
    ],
)
def test_an_invalid_table_is_rejected_with_row_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write_text(tmp_path / "t.csv", text), COLUMNS, "utf-8")


def test_an_encoding_is_never_guessed(tmp_path):
    path = write_text(tmp_path / "t.csv", "a\n高兴\n", "gbk")
    with pytest.raises(InputError, match="name its encoding"):
        read_table(path, Columns(("a",)), "utf-8")
    assert read_table(path, Columns(("a",)), "gbk")[0]["a"] == "高兴"


@pytest.mark.parametrize("cell", ["nan", "inf", "-1", "0.8oo", "", "1:30", "1_0", "1e999"])
def test_an_invalid_time_is_rejected(cell):
    with pytest.raises(InputError, match="not a time"):
        Row(2, {"start": cell}).parse_seconds("start")


def test_written_text_is_not_evaluated_as_a_formula(tmp_path):
    write_csv(tmp_path / "t.csv", [["=1+1", "@x", "plain", -1.5]])
    assert (tmp_path / "t.csv").read_text().strip() == "'=1+1,'@x,plain,-1.5"


def test_a_merged_cell_applies_to_each_of_its_non_empty_rows(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", [("a", "b"), (1, "x"), (2,), (), (3, "y"), (4,)])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("B2:B4")
    book.save(path)
    rows = read_table(path, COLUMNS, "utf-8")
    assert [(row["a"], row["b"]) for row in rows] == [("1", "x"), ("2", "x"), ("3", "y"), ("4", "")]


def test_one_time_in_several_notations_is_one_column(tmp_path):
    text = "Begin Time - msec,Begin Time - hh:mm:ss.ms,Begin Time - ss.msec\n1500,00:00:01.500,1.5"
    columns = Columns(("start",), {"start": "begin time"})
    (row,) = read_table(write_text(tmp_path / "t.csv", text), columns, "utf-8")
    assert row.parse_seconds("start") == 1.5


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (['"Hi" he said', "so"], ['"Hi" he said', "so"]),
        (['"Hi', 'there"'], ['"Hi', 'there"']),
        (['"a ""b"""', '"c"'], ['a "b"', "c"]),
        (['"two\nlines"', "c"], ["two\nlines", "c"]),
    ],
)
def test_tsv_with_and_without_quoting_loses_no_row(tmp_path, cells, expected):
    path = write_text(tmp_path / "t.tsv", "a\tb\n" + "".join(f"1\t{cell}\n" for cell in cells))
    assert [row["b"] for row in read_table(path, COLUMNS, "utf-8")] == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.tsv", '"a"\t"b"\n"1"\t"x"\t"y"\n"2"\t"x"\t"z"\n', "heading for the row names"),
        ("t.pkl", "\0", r"\.pkl files cannot be read"),
    ],
)
def test_row_names_and_binary_tables_are_rejected_with_their_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write_text(tmp_path / name, text), COLUMNS, "utf-8")
