"""Reading a table from a CSV, Parquet, Stata or Excel file, as people really save them."""

import glob
import os
import re
import warnings
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from jaxinfo.errors import DataError, listing

_HEAD_ROWS = 50
_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_TYPES = ("BIGINT", "DOUBLE", "VARCHAR")
# The narrowest type that holds a column. A code such as 007, or one too long for a float, is not
# a number.
_KIND = r"""max(CASE
    WHEN coalesce({0}, 'NA') = 'NA' THEN 1
    WHEN TRY_CAST({0} AS DOUBLE) IS NULL OR regexp_matches({0}, '^0\d|_|^\d{{16,}}$') THEN 2
    WHEN regexp_full_match({0}, '-?\d+') THEN 0
    ELSE 1 END)"""
_DECIMAL_COMMAS = r"bool_or(regexp_full_match({0}, '-?[\d.]+,(\d\d?|\d{{4,}})'))"
_MAYBE_GROUPED = r"bool_and(regexp_full_match({0}, 'NA|-?\d+|-?[1-9]\d{{0,2}}(\.\d{{3}})+'))"


def read_table(path: str | os.PathLike, *, encoding: str = "utf-8") -> pd.DataFrame:
    """A file's table. Title rows above its header, blank rows and spaces around cells are dropped.

    Args:
        path: ends in ``.parquet``, ``.dta`` or ``.xlsx``, whose first sheet is read; anything
            else is delimited text.
        encoding: of delimited text: ``"utf-8"``, ``"utf-16"`` or ``"latin-1"``.
    """
    file = Path(path)
    if not file.is_file():
        raise DataError(f"There is no file {str(path)!r}.")
    if not file.stat().st_size:
        raise DataError(f"{path} is empty.")
    try:
        table = _read(file.resolve(), encoding)
    except DataError, MemoryError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        reason = " ".join(line.strip() for line in str(error).splitlines()[:3] if line.strip())
        if "encod" in reason or "unicode" in reason.lower():
            reason = f"it is not {encoding} text. Save it as CSV UTF-8, or give its encoding."
        elif "sniffing" in reason:
            reason = "its separators, quotes or line ends are not consistent. Save it again as CSV."
        raise DataError(f"Cannot read {path}: {reason[:300]}") from None
    prose = table.shape[1] == 1 and str(table.columns[0]).count(" ") > 1
    if file.suffix.lower() in _WORKBOOKS and (prose or not len(table)):
        raise DataError("The workbook's first sheet has no rows of data. Move the table there.")
    if prose:
        raise DataError(f"{path} has one column. Separate values with commas, semicolons or tabs.")
    if not len(table):
        raise DataError(f"{path} has no rows of data.")
    return table


def connect() -> duckdb.DuckDBPyConnection:
    """DuckDB, in memory, quiet, and never fetching an extension."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


def _read(file: Path, encoding: str) -> pd.DataFrame:
    suffix = file.suffix.lower()
    if suffix == ".dta":
        return pd.read_stata(file, order_categoricals=False)
    if suffix in _WORKBOOKS:
        with warnings.catch_warnings(action="ignore"):
            cells = pd.read_excel(file, header=None, dtype=object, keep_default_na=False)
        return _under_header(cells.map(lambda v: v.strip() if isinstance(v, str) else v))
    with connect() as connection:
        if suffix in (".parquet", ".pq"):
            return connection.read_parquet(glob.escape(str(file))).df()
        return _delimited(connection, glob.escape(str(file)), encoding)


def _header_row(head: pd.DataFrame) -> int:
    """The first row that is mostly filled. Titles and notes take a cell or two."""
    filled = (head.notna() & (head != "")).sum(axis=1).to_numpy()
    if not filled.any():
        raise DataError("The file is empty.")
    return int(np.argmax(filled >= max(min(2, filled.max()), 0.7 * filled.max())))


def _under_header(cells: pd.DataFrame) -> pd.DataFrame:
    row = _header_row(cells.head(_HEAD_ROWS))
    body = cells.iloc[row + 1 :].mask(lambda body: body == "").dropna(how="all")
    return _named(body.apply(_whole_numbers).infer_objects(), cells.iloc[row])


def _whole_numbers(column: pd.Series) -> pd.Series:
    """Ids and codes are often typed as text in some cells. One such as 007 stays text."""
    whole = column.dropna().map(lambda cell: bool(_WHOLE_NUMBER.fullmatch(str(cell))))
    return pd.to_numeric(column) if whole.all() else column


def _named(body: pd.DataFrame, header: pd.Series) -> pd.DataFrame:
    """Rows count from 1. A column with no name holds row numbers or nothing, and is left out."""
    names = header.fillna("").astype(str).str.strip().to_numpy()
    body = body.set_axis(pd.RangeIndex(1, len(body) + 1))
    beyond = body.iloc[:, np.flatnonzero(names != "")[-1] + 1 :].notna().any(axis=1)
    if beyond.any():
        raise DataError(
            f"There are more cells than column names in data row {listing(body.index[beyond])}. "
            "Is a separator inside a value, or a name missing?"
        )
    return body.iloc[:, names != ""].set_axis(names[names != ""], axis=1)


def _delimited(connection: duckdb.DuckDBPyConnection, path: str, encoding: str) -> pd.DataFrame:
    """Read every cell as text, find the header, and then convert the columns of numbers."""
    connection.execute(
        "CREATE TABLE cells AS SELECT nullif(trim(COLUMNS(*), ' \u00a0'), '') FROM read_csv(?, "
        "header = false, all_varchar = true, null_padding = true, parallel = false, "
        "comment = '', nullstr = ['', 'NA'], allow_quoted_nulls = false, encoding = ?)",
        [path, encoding],
    )
    head = connection.execute(f"FROM cells LIMIT {_HEAD_ROWS}").df()
    row, columns = _header_row(head), [f"#{place + 1}" for place in range(head.shape[1])]
    body = f"FROM cells WHERE rowid > {row} AND coalesce({', '.join(columns)}) IS NOT NULL"
    tests = (test.format(c) for c in columns for test in (_KIND, _DECIMAL_COMMAS, _MAYBE_GROUPED))
    found = connection.execute(f"SELECT {', '.join(tests)} {body}").fetchall()[0]
    kinds, commas, grouped = found[::3], any(found[1::3]), found[2::3]
    # Where other numbers have decimal commas, 1.200 is twelve hundred.
    columns = [
        f"replace({c}, '.', '')" if commas and g else c
        for c, g in zip(columns, grouped, strict=True)
    ]
    typed = (
        f"TRY_CAST({c} AS {_TYPES[kind or 0]})" for c, kind in zip(columns, kinds, strict=True)
    )
    return _named(connection.execute(f"SELECT {', '.join(typed)} {body}").df(), head.iloc[row])
