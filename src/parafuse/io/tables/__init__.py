"""Reading and writing tables: delimited text, xlsx workbooks and JSON records."""

from parafuse.io.tables.columns import Columns
from parafuse.io.tables.reading import Row, Table, load_table, read_table
from parafuse.io.tables.writing import format_csv, write_csv

__all__ = ["Columns", "Row", "Table", "format_csv", "load_table", "read_table", "write_csv"]
