"""Reading a table from a CSV, Parquet, Stata or Excel file, as people really save them."""

import os
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from jaxinfo.data import delimited, numerals
from jaxinfo.data.grids import Grid, table_of
from jaxinfo.errors import DataError, require_count
lazy from jaxinfo.data.parquet import read_parquet
lazy from jaxinfo.data.workbooks import read_sheet

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SAVED_FRAMES = (".parquet", ".pq", ".dta")


def read_table(
    path: str | os.PathLike,
    *,
    encoding: str = "utf-8",
    sheet: str | int | None = None,
    skip_rows: int | None = None,
    skip_under_header: int | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """A file's table. Title rows above its header, blank rows and spaces around cells are dropped.

    A column of plain numbers is numeric. Any other stays as typed, until it is used as a number.

    Args:
        path: a Parquet, Stata or spreadsheet file, by its suffix; anything else is delimited text.
        encoding: of delimited text: any that Python knows, such as ``"cp1252"`` or ``"utf-16"``.
        sheet: a workbook's sheet, by name or by position from 0. By default the first visible one.
        skip_rows: how many rows lie above the header. By default the header is looked for.
        skip_under_header: how many rows of questions or units lie under the header. By default
            rows that look like them are an error.
        decimal: ``"."`` or ``","``, which settles what ``1.200`` and ``1,200`` mean.
    """
    file = Path(path)
    suffix = file.suffix.lower()
    for name, count in [("skip_rows", skip_rows), ("skip_under_header", skip_under_header)]:
        if count is not None:
            require_count(count, name, least=0)
    if decimal not in (None, ".", ","):
        raise DataError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    if not file.is_file():
        raise DataError(f"There is no file {str(path)!r}.")
    if not file.stat().st_size:
        raise DataError(f"{path} is empty.")
    try:
        if suffix in SAVED_FRAMES:
            table = _read_stata(file) if suffix == ".dta" else read_parquet(file)
        elif suffix in WORKBOOKS:
            table = read_sheet(file, sheet, skip_rows, skip_under_header, decimal)
        else:
            grid = _text_grid(_decoded(file, encoding).split("\n", skip_rows or 0)[-1], decimal)
            table = table_of(grid, skip_rows is None, skip_under_header)
    except MemoryError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        reason = " ".join(line.strip() for line in str(error).splitlines()[:3])
        raise DataError(f"Cannot read {path}: {reason[:500]}") from None
    if not len(table):
        raise DataError(f"{path} has no rows of data.")
    return table


def _decoded(file: Path, encoding: str) -> str:
    """The file's text, with every line ending in a plain newline."""
    try:
        return file.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise DataError(
            f"it is not {encoding} text. Save it as CSV UTF-8, or give its encoding."
        ) from None


def _text_grid(text: str, decimal: str | None) -> Grid:
    if "\0" in text[:100]:
        raise DataError("it is not text, or it needs another `encoding`, such as utf-16-le.")
    columns, separator = delimited.split(text)
    # Between commas, a cell too many is more often a decimal comma than a row's name.
    quoted_first = re.search(r'\n".*\n?\Z', text[-10_000:]) is not None
    return Grid(
        columns,
        lambda _place, _rows, texts: numerals.typed(texts, decimal, either_mark=separator == ";"),
        may_name_rows=separator != "," or quoted_first,
    )


def _read_stata(file: Path) -> pd.DataFrame:
    """Value labels make a column a category only if every value in it has one."""
    with pd.io.stata.StataReader(file, convert_categoricals=False, preserve_dtypes=False) as reader:
        table, label_sets = reader.read(), reader.value_labels()
        # pandas has no public way to ask which set of labels a variable uses.
        set_names = reader._lbllist
    for name, set_name in zip(table.columns, set_names, strict=True):
        if not (labels := label_sets.get(set_name)):
            continue
        coded = table[name].astype("category")
        values = coded.cat.categories.to_list()
        if values and all(value in labels for value in values):
            uses = Counter(labels[value] for value in values)
            table[name] = coded.cat.rename_categories(
                [labels[v] if uses[labels[v]] == 1 else f"{labels[v]} ({v:.0f})" for v in values]
            )
    return table
